"""Seeded trials: under any faults, a collection into any destination ends where a fault-free one does.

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
from faults.bucket import Bucket
from faults.cian_api import ScriptedCian
from faults.cian_stage import DESTINATIONS, PAGE, Stage, day, warm_up
from faults.trial import Summary, run_forked
from loopback import FAULTS, Relay, random_faults

import airflow_provider_cian
from quickstart.postgres import Postgres

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

CABINETS, DAYS = ("111", "222"), 4
LANES, MOST_ATTEMPTS = 4, 30
DISK_IS_FULL = "No space left|File too large"
# A 429 costs no attempt, so a request may have had more than four.
CAUSES = re.compile(
    f"failed.* after ([4-9]|[1-9][0-9]) attempts|PostgreSQL|OperationalError|the store|marker|{DISK_IS_FULL}"
)


class Act(NamedTuple):
    stored: dict
    result: Any
    calls: int


def sandbox(history):
    return ScriptedCian(cabinets=CABINETS, buildings=3, records_per_day=25, seed=history, rate_limit=None)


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


class Trial:
    """One seed's faults, and what came of them."""

    def __init__(self, stage, seed, restart_postgres):
        self.stage = stage
        self.seed = seed
        self.endings = []
        self.differences = []
        self.faults_met = []
        self._restart_postgres = restart_postgres
        self._dice = random.Random(seed)
        self._spoil = random_faults(seed, self._dice.choice([0.05, 0.2, 0.4]))
        self._spoil_upload = random_faults(seed, 0.05, but="stall")  # The library would wait a minute.
        self._crash_at = self._dice.randint(6, 22)
        self._crashes = []
        self._only_once = threading.Lock()
        self._full_disk = None

    def run(self, history, expected):
        with ExitStack() as stack:
            self._cian = stack.enter_context(sandbox(history))
            self._relay = stack.enter_context(Relay(self._cian.url, fault_for=self._fault_for))
            self._s3_relay = stack.enter_context(Relay(self.stage.bucket.url, fault_for=self._spoil_upload))
            if self.seed % 9 < 4:
                self._full_disk = stack.enter_context(self.stage.on_a_small_disk())
            before = {}
            for act, wanted in enumerate(expected):
                play(self._cian, history, act)
                self._retry_until_done(act, before, wanted)
                before = wanted.stored
        self.faults_met += [request.fault for request in self._relay.requests]
        self.faults_met += [f"s3 {request.fault}" for request in self._s3_relay.requests if request.fault]

    def _fault_for(self, *request):
        if len(self._relay.requests) >= self._crash_at and self._only_once.acquire(blocking=False):
            if self.stage.destination == "postgres" and self.seed // len(DESTINATIONS) % 4 == 0:
                self._crash("postgres restart", self._restart_postgres)
            elif self.seed % 5 == 0:
                self._crash("api restart", lambda: self._cian.restart(downtime=0.1))
        return self._spoil(*request)

    def _crash(self, name, restart):
        self.faults_met.append(name)
        thread = threading.Thread(target=restart)
        thread.start()
        self._crashes.append(thread)

    def _retry_until_done(self, act, before, wanted):
        kills = [self._dice.randint(1, wanted.calls) for _ in range(self._dice.choice([0, 1, 1, 2]))]
        plans = [{"kill_at": call} for call in reversed(kills)]
        if self._full_disk:
            plans.insert(0, {"free_bytes": PAGE * self._dice.randrange(40)})
        for attempt in range(MOST_ATTEMPTS):
            plan = plans[attempt] if attempt < len(plans) else {}
            ending = self._attempt(act, attempt, **plan)
            found = self.stage.stored()
            self._check_each_unit_is_whole(act, found, before, wanted.stored)
            if ending.state == "success":
                break
            if ending.state == "failed":
                self._check_error(ending.result)
        if ending.state != "success" or returned(ending.result) != wanted.result:
            self.differences.append(f"act {act} ended with {ending.result} instead of {wanted.result}")
        for key in sorted({*found, *wanted.stored}):
            if found.get(key) != wanted.stored.get(key):
                self.differences.append(f"act {act}, {key} differs")

    def _attempt(self, act, attempt, kill_at=None, free_bytes=None):
        connection = self._cian.connection() | {"host": self._relay.url}
        connection["extra"] = connection["extra"][:-1] + f', "timeout": {0.3 * 1.5**attempt}}}'
        task = self.stage.task(connection, DAYS, run=act, free_bytes=free_bytes, s3_url=self._s3_relay.url)
        ending = run_forked(task, watch=airflow_provider_cian, kill_at=kill_at, timeout=90)
        self.endings.append(ending)
        for crash in self._crashes:
            crash.join()
        return ending

    def _check_each_unit_is_whole(self, act, found, old, new):
        for key in {*found, *old}:
            if not key.startswith(".") and found.get(key) not in (old.get(key), new.get(key)):
                state = self.endings[-1].state
                self.differences.append(f"act {act}, {key} is neither old nor new after an attempt that {state}")

    def _check_error(self, error):
        if re.search(DISK_IS_FULL, error):
            self.faults_met.append(self._full_disk)
        if error.startswith("AirflowFailException") or not CAUSES.search(error):
            self.differences.append(f"an error that is final or names no cause: {error}")


def test_faults_change_nothing(postgres, tmp_path, pytestconfig):
    count, summary = pytestconfig.getoption("--trials"), Summary("airflow-provider-cian")
    histories = range(len(DESTINATIONS) * max(1, count // 100))
    # Asking for `postgres` skips where it is missing. These trials crash their server, so they have their own.
    with Postgres(tmp_path) as database, Bucket(tmp_path) as bucket, ThreadPoolExecutor(LANES) as pool:
        url, restarting = database.create_database("warehouse"), threading.Lock()
        warm_up(url)

        def stage(number, name):
            return Stage(DESTINATIONS[number % len(DESTINATIONS)], tmp_path / f"{name}-{number}", url, bucket)

        def restart_postgres():
            with restarting:
                database.restart()

        def run_trial(seed):
            history = seed % len(histories)
            trial = Trial(stage(seed, "trial"), seed, restart_postgres)
            trial.run(history, expected[history])
            name = f"{seed} ({trial.stage.destination})"
            summary.record(name, faults=trial.faults_met, endings=trial.endings, differences=trial.differences)

        expected = list(pool.map(lambda history: fault_free(stage(history, "clean"), history), histories))
        list(pool.map(run_trial, range(count)))

    print(summary)
    assert summary.differences == []
    if count >= 12:  # The comparison means something only if the faults happened.
        assert summary.endings["killed"] > 0
        assert summary.faults.keys() >= {*FAULTS, "api restart", "postgres restart"}
        assert summary.faults.keys() & {"full disk", "file-size limit"}
