import os
import stat
import time
from datetime import timedelta

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.api import pace, state
from airflow_provider_cian.hooks import CianHook
from quickstart.cian_sandbox import NEWBUILDING


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1000.0

        def time(self):
            return self.now

        def sleep(self, seconds):
            if seconds:
                self.now += max(seconds, 1e-9)  # Any less would be lost in rounding.

    monkeypatch.setattr(pace, "INTERVAL_SECONDS", 0.125)
    monkeypatch.setattr(pace, "time", Clock())
    return pace.time


def test_hooks_share_a_pace_for_each_token_and_retries_keep_it(cian, clock):
    cian.fail("500")
    for account_id in (None, "111", "222"):
        CianHook(account_id=account_id).get_builder_reports("2026-03-01")
    assert clock.now == 1000.25  # Three requests on one token, and one on another.


@pytest.mark.parametrize("stored", [5000.0, "nonsense"])
def test_a_future_or_corrupt_pace_is_ignored(clock, stored):
    state.SharedValue("pace", "token").set(stored)
    pace.Pace("token").wait_for_turn()
    assert clock.now == 1000


def test_a_lock_that_is_never_released_is_not_waited_for(clock, monkeypatch):
    monkeypatch.setattr(pace, "LOCK_TIMEOUT_SECONDS", 0.01)
    shared = state.SharedValue("pace", "token")
    with shared.locked(1):
        pace.Pace("token").wait_for_turn()
    assert shared.get(float) == 1000


def test_names_are_fetched_once_in_a_run_and_afresh_in_the_next(cian, run_day, rows_of, context):
    for day in range(1, 6):
        run_day(date=f"2026-03-0{day}")
    assert cian.count(path=NEWBUILDING) == 3
    cian.names[5001] = "Renamed"
    context["dag_run"].start_date += timedelta(days=1)
    assert rows_of(run_day())[0]["newbuilding_name"] == "Renamed"


def test_names_are_not_shared_without_a_runs_start(cian, run_day, context):
    del context["dag_run"]
    run_day()
    run_day()
    assert cian.count(path=NEWBUILDING) == 6


@pytest.mark.parametrize("age", [None, 25 * 3600, -3600])
def test_corrupt_old_or_future_names_are_ignored(cian, run_day, rows_of, state_dir, age):
    good = rows_of(run_day())
    for path in state_dir.iterdir():
        path.write_bytes(b'"Stale"' if age else b'"\xff')
        os.utime(path, (time.time() - (age or 0),) * 2)
    assert rows_of(run_day()) == good


def test_old_state_is_removed(run_day, state_dir):
    run_day()
    (state_dir / "old").touch()
    os.utime(state_dir / "old", (0, 0))
    run_day()
    assert not (state_dir / "old").exists()


def test_state_is_private_and_holds_no_secret(cian, run_range, state_dir):
    cian.fail("500", times=4, key="2026-03-02")
    with pytest.raises(AirflowException, match="500"):
        run_range()
    stored = "".join(path.name + path.read_text() for path in state_dir.iterdir())
    assert stat.S_IMODE(state_dir.stat().st_mode) == 0o700
    assert "2026-03-01" in stored
    assert cian.tokens["111"] not in stored
    assert "+7000" not in stored


def test_a_folder_that_others_can_enter_is_refused(run_day, state_dir):
    state_dir.mkdir()
    state_dir.chmod(0o777)
    with pytest.raises(AirflowException, match="private to this user"):
        run_day()


def test_a_429_slows_the_host_down_for_a_while(cian, clock):
    cian.fail("429")
    gaps = []
    for _ in range(12):
        began = clock.now
        CianHook().get_builder_reports("2026-03-01")
        gaps.append(clock.now - began)
    assert (gaps[0], gaps[-1]) == pytest.approx((0.125 * pace.STRETCH, 0.125))
