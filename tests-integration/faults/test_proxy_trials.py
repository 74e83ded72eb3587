"""Seeded trials on a real Airflow and PostgreSQL: under any faults, a collector ends where a fault-free one does.

A trial plays a history in two acts. After each, the collector is run until it reports success, as Airflow would run
it. No clean collection follows to tidy up: the state at that moment must be the fault-free one.
"""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import psutil
import pytest
from faults.proxy_lane import DAG_FILE, HOUR, LANES, START, TABLE, History, Lane
from faults.trial import Summary, run_forked
from loopback import Relay, random_faults

import dagrun_proxy
from quickstart.cluster import Cluster
from quickstart.postgres import Postgres

TRIALS_PER_HISTORY = 8
MOST_ATTEMPTS = 40
EXPLAINED = ("CollectionError", "AirflowApiError", "AirflowException: Variables cannot be read")


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgres):
    # Asking for `postgres` skips where it is missing. These trials crash their server, so they have their own.
    with Postgres(tmp_path_factory.mktemp("postgres")) as database:
        url = database.create_database("airflow")
        cluster = Cluster(tmp_path_factory.mktemp("airflow"), database_url=url, services=["api"])
        (cluster.dags / "lanes.py").write_text(DAG_FILE)
        with cluster:
            cluster.airflow("dags", "reserialize")
            lanes = [Lane(number, cluster, url) for number in range(LANES)]
            lanes[0].sql(TABLE)
            yield cluster, database, lanes


class Restarts:
    """Crashes a server while a request is on its way, which hits every lane at once."""

    def __init__(self, cluster, database):
        self._cluster, self._database = cluster, database
        self._lock = threading.Lock()
        self.done = []

    def crash(self, name):
        with self._lock:
            time.sleep(0.01)  # for the request to arrive
            if name == "postgres restart":
                self._database.restart()
            else:
                server = psutil.Process(self._cluster.services["api"].process.pid)
                for process in (*server.children(recursive=True), server):
                    process.kill()
                self._cluster.stop_service("api")
                self._cluster.start_service("api")
            self.done.append(name)

    def wait(self):
        with self._lock:
            pass


def window(act, attempt):
    """The first act is retried. In the second the schedule moves on, so only the mark reaches back to the change."""
    start = START + act * (5 + 2 * attempt) * HOUR
    return start, start + 2 * HOUR


def fault_free(lane, history):
    """Return the target's state, and the count of function calls, after each act."""
    lane.reset()
    acts = []
    for act, changes in enumerate(history.acts):
        lane.play(changes, window(act, 0)[0] + HOUR)
        task = lane.collection(history, *window(act, 0), lane.cluster.url, timeout=60)
        ending = run_forked(task, watch=dagrun_proxy)
        assert ending.state == "success", ending.result
        acts.append((lane.proxies(), ending.calls))
    return acts


def green(proxies):
    return {key for key, run in proxies.items() if run["may_start"] and run["state"] != "failed"}


def trial(lane, seed, history, expected, restarts, summary):
    dice = random.Random(seed)
    faults = random_faults(seed, dice.choice([0.05, 0.15, 0.3]))
    restart = {2: "api restart"}.get(seed % 50) or {5: "postgres restart"}.get(seed % 10)
    restart_at, crashes = dice.randint(3, 30), []
    endings, differences, allowed = [], [], set()

    def fault_for(*request):
        if restart and len(relay.requests) >= restart_at and not crashes:
            crashes.append(threading.Thread(target=restarts.crash, args=[restart]))
            crashes[0].start()
        return faults(*request)

    lane.reset()
    with Relay(lane.cluster.url, fault_for=fault_for) as relay:
        for act, (changes, (wanted, calls)) in enumerate(zip(history.acts, expected, strict=True)):
            lane.play(changes, window(act, 0)[0] + HOUR)
            allowed |= green(wanted)
            kills = [dice.randint(1, calls) for _ in range(dice.choice([0, 1, 1, 2]))]
            for attempt in range(MOST_ATTEMPTS):
                restarts.wait()
                task = lane.collection(history, *window(act, attempt), relay.url, timeout=min(0.7 + attempt / 5, 3))
                endings.append(run_forked(task, watch=dagrun_proxy, kill_at=kills.pop() if kills else None))
                found = lane.proxies()
                differences += [f"{key} is wrongly released" for key in green(found) - allowed]
                if endings[-1].state == "success":
                    break
                if endings[-1].state == "failed" and not endings[-1].result.startswith(EXPLAINED):
                    differences.append(f"an error that names no cause: {endings[-1].result}")
            else:
                differences.append(f"no attempt succeeded: {endings[-1].result}")
            differences += [
                f"act {act}, {key}: {found.get(key)} instead of {wanted.get(key)}"
                for key in sorted({*found, *wanted})
                if found.get(key) != wanted.get(key)
            ]
        for crash in crashes:
            crash.join()
    met = [request.fault for request in relay.requests] + [restart] * len(crashes)
    summary.record(seed, faults=met, endings=endings, differences=differences)


def test_faults_change_nothing(servers, pytestconfig):
    cluster, database, lanes = servers
    count = pytestconfig.getoption("--trials")
    histories = [History(seed) for seed in range(max(4, count // TRIALS_PER_HISTORY))]
    summary, restarts, idle = Summary("dagrun-proxy"), Restarts(cluster, database), SimpleQueue()
    for lane in lanes:
        idle.put(lane)
    # Run here once for each origin, so that no fork has anything left to import.
    for history in histories[2:4]:
        lanes[0].collection(history, *window(0, 0), cluster.url, timeout=60)()

    def in_a_lane(job, *arguments):
        lane = idle.get()
        try:
            return job(lane, *arguments)
        finally:
            idle.put(lane)

    def run_trial(seed):
        number = seed % len(histories)
        in_a_lane(trial, seed, histories[number], expected[number], restarts, summary)

    try:
        with ThreadPoolExecutor(LANES) as pool:
            expected = list(pool.map(partial(in_a_lane, fault_free), histories))
            list(pool.map(run_trial, range(count)))
    finally:
        print(summary)
    assert summary.differences == []
    # The comparison means something only if the histories do, and if the faults happened.
    assert any(green(first) - green(second) for (first, _), (second, _) in expected)
    confs = [run["conf"] for acts in expected for proxies, _ in acts for run in proxies.values()]
    assert all(any(conf[kind] for conf in confs) for kind in ("synthetic", "mirrored_failure"))
    assert len(restarts.done) == summary.faults["api restart"] + summary.faults["postgres restart"]
    if count >= 12:
        assert summary.endings["killed"] > 0
        assert len(summary.faults) == 10
