"""Seeded trials: under any faults, a collection into files, PostgreSQL or a workbook ends where a fault-free one does.

A trial collects a few days, lets Cian change them, and collects again. Each time the task is retried until it reports
success. After every attempt each file or cabinet-day must be wholly old or wholly new.
"""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import pytest
from faults.cian_stage import DESTINATIONS, PAGE, Stage, day, warm_up
from faults.trial import Summary, run_forked
from loopback import FAULTS, Relay, random_faults

import airflow_provider_cian
from quickstart.cian_sandbox import CianSandbox
from quickstart.postgres import Postgres

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

CABINETS, DAYS = ("111", "222"), 4
LANES, MOST_ATTEMPTS = 4, 30
DISK_IS_FULL = "No space left|File too large"
CAUSES = re.compile(f"failed.* after 4 attempts|PostgreSQL|OperationalError|{DISK_IS_FULL}")


class Act(NamedTuple):
    stored: dict
    result: Any
    calls: int


def sandbox(history):
    return CianSandbox(cabinets=CABINETS, buildings=3, records_per_day=25, seed=history, rate_limit=None)


def play(cian, history, act):
    """One day starts empty. Then Cian re-bills, fills that day, empties another, and drops and repeats records."""
    filled, emptied, edited = random.Random(history).sample([(c, day(n)) for c in CABINETS for n in range(DAYS)], 3)
    if act == 0:
        cian.set_reports(*filled, [])
        return
    cian.revision += 3
    records = cian.reports(*edited)
    cian.set_reports(*filled, records)
    cian.set_reports(*emptied, [])
    cian.set_reports(*edited, records[3:] + records[-2:])
    cian.names.popitem()


def returned(result):
    """PostgreSQL's counts of changes leave out a day that was committed just before a kill."""
    return {name: result[name] for name in ("days", "rows", "stale_days")} if isinstance(result, dict) else result


def fault_free(stage, history):
    acts = []
    with sandbox(history) as cian:
        for act in range(2):
            play(cian, history, act)
            ending = run_forked(stage.task(cian.connection(), DAYS, run=act), watch=airflow_provider_cian)
            assert ending.state == "success", ending.result
            acts.append(Act(stage.stored(), returned(ending.result), ending.calls))
    assert {} != acts[0].stored != acts[1].stored
    return acts


def trial(stage, seed, history, expected, restart_postgres, summary):
    dice = random.Random(seed)
    faults = random_faults(seed, dice.choice([0.05, 0.2, 0.4]))
    restart = "postgres restart" if stage.destination == "postgres" and seed // 6 % 4 == 0 else None
    restart = restart or {0: "api restart"}.get(seed % 5)
    restart_at, crashes, once = dice.randint(6, 22), [], threading.Lock()
    endings, differences, met, before = [], [], [], {}

    def fault_for(*request):
        if restart and len(relay.requests) >= restart_at and once.acquire(blocking=False):
            crash = restart_postgres if restart == "postgres restart" else lambda: cian.restart(downtime=0.1)
            crashes.append(threading.Thread(target=crash))
            crashes[0].start()
        return faults(*request)

    with ExitStack() as stack:
        cian = stack.enter_context(sandbox(history))
        relay = stack.enter_context(Relay(cian.url, fault_for=fault_for))
        full_disk = stack.enter_context(stage.on_a_small_disk()) if seed % 7 < 3 else None
        for act, wanted in enumerate(expected):
            play(cian, history, act)
            kills = [dice.randint(1, wanted.calls) for _ in range(dice.choice([0, 1, 1, 2]))]
            free = [PAGE * dice.randrange(40)] if full_disk else []
            for attempt in range(MOST_ATTEMPTS):
                connection = cian.connection() | {"host": relay.url}
                connection["extra"] = connection["extra"][:-1] + f', "timeout": {0.3 * 1.5**attempt}}}'
                task = stage.task(connection, DAYS, run=act, free_bytes=free.pop() if free else None)
                kill_at = kills.pop() if kills and (attempt or not full_disk) else None
                endings.append(ending := run_forked(task, watch=airflow_provider_cian, kill_at=kill_at, timeout=90))
                for crash in crashes:
                    crash.join()
                found = stage.stored()
                differences += [
                    f"act {act}, {key} is neither old nor new after an attempt that {ending.state}"
                    for key in {*found, *before}
                    if not key.startswith(".") and found.get(key) not in (before.get(key), wanted.stored.get(key))
                ]
                if ending.state == "success":
                    break
                if ending.state == "failed":
                    met += [full_disk] * bool(re.search(DISK_IS_FULL, ending.result))
                    if ending.result.startswith("AirflowFailException") or not CAUSES.search(ending.result):
                        differences.append(f"an error that is final or names no cause: {ending.result}")
            if ending.state != "success" or returned(ending.result) != wanted.result:
                differences.append(f"act {act} ended with {ending.result} instead of {wanted.result}")
            keys = sorted({*found, *wanted.stored})
            differences += [f"act {act}, {key} differs" for key in keys if found.get(key) != wanted.stored.get(key)]
            before = wanted.stored
    met += [request.fault for request in relay.requests] + [restart] * len(crashes)
    summary.record(f"{seed} ({stage.destination})", faults=met, endings=endings, differences=differences)


def test_faults_change_nothing(postgres, tmp_path, pytestconfig):
    count, summary = pytestconfig.getoption("--trials"), Summary("airflow-provider-cian")
    histories = range(len(DESTINATIONS) * max(1, count // 100))
    # Asking for `postgres` skips where it is missing. These trials crash their server, so they have their own.
    with Postgres(tmp_path) as database, ThreadPoolExecutor(LANES) as pool:
        url, restarting = database.create_database("warehouse"), threading.Lock()
        warm_up(url)

        def stage(number, name):
            return Stage(DESTINATIONS[number % len(DESTINATIONS)], tmp_path / f"{name}-{number}", url)

        def restart_postgres():
            with restarting:
                database.restart()

        def run_trial(seed):
            history = seed % len(histories)
            trial(stage(seed, "trial"), seed, history, expected[history], restart_postgres, summary)

        expected = list(pool.map(lambda history: fault_free(stage(history, "clean"), history), histories))
        list(pool.map(run_trial, range(count)))

    print(summary)
    assert summary.differences == []
    if count >= 12:  # The comparison means something only if the faults happened.
        assert summary.endings["killed"] > 0
        assert summary.faults.keys() >= {*FAULTS, "api restart", "postgres restart"}
        assert summary.faults.keys() & {"full disk", "file-size limit"}
