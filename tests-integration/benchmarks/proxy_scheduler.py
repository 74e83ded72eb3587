"""Collections as real tasks. Each release in turn supplies the DAGs and runs the scheduler."""

import time
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from statistics import median

from loopback import Relay

from benchmarks.harness import Row, benchmark
from benchmarks.proxy_stage import SIDES, WINDOW, creates, python_of, shared_stage, writes


@contextmanager
def scheduler_of(stage, side, *, paused):
    """Run a warmed-up scheduler, with 500 runs at the source and none delivered."""
    stage.python = python_of(side)
    stage.reset(jobs=0, each=0)
    stage.airflow("dags", "reserialize")
    stage.start_service("scheduler")
    try:
        finish(stage, start_collector(stage))
        stage.reset(jobs=20, each=25)
        stage.pause_proxies(paused)
        yield
    finally:
        stage.stop_service("scheduler")
        stage.pause_proxies(False)
        stage.python = python_of("ours")
        if side != "ours":
            stage.airflow("dags", "reserialize")


def start_collector(stage, window=WINDOW):
    now = datetime.now(timezone.utc)
    return stage.trigger("collector", now, data_interval_start=window[0], data_interval_end=window[1])


def finish(stage, run_id):
    """Return the task's seconds. The wait polls the database, which leaves the API to the collector."""
    query = "SELECT state, duration FROM task_instance WHERE run_id = %s AND state IN ('success', 'failed')"
    [(state, seconds)] = stage.wait(lambda: stage.sql(query, [run_id]), "the collector")
    assert state == "success"
    return seconds


def last_green(stage):
    """When the last of the 500 tasks turned green, once all have."""
    query = "SELECT count(*), max(end_date) FROM task_instance WHERE task_id = 'done' AND state = 'success'"
    [(count, last)] = stage.sql(query)
    return count == 500 and last


def drain(stage):
    """Return the seconds from the collector's start until all 500 tasks are green, and the bystander's run times."""
    run_id, due = start_collector(stage), 0

    def all_green():
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 2
            stage.trigger("bystander", datetime.now(timezone.utc))
        return last_green(stage)

    last = stage.wait(all_green, "the backlog", timeout=600)
    finish(stage, run_id)
    [(began,)] = stage.sql("SELECT start_date FROM task_instance WHERE run_id = %s", [run_id])
    return (last - began).total_seconds(), bystander_times(stage)


def bystander_times(stage):
    query = "SELECT end_date - logical_date FROM dag_run WHERE dag_id = 'bystander'"
    stage.wait(lambda: (None,) not in stage.sql(query), "the bystander")
    return [took.total_seconds() for (took,) in stage.sql(query)]


@benchmark
def proxy_task(scratch):
    """20 aliases with 25 runs each, on loopback. A task's time is the duration that Airflow records for it.

    The proxies are paused, so that the scheduler does not compete for the cores. The limit is our own creates,
    replayed by a bare client over four connections.
    """
    stage = shared_stage()
    stage.reset(jobs=20, each=25)
    with Relay(stage.url) as relay:
        stage.collect("ours", 20, {"target": relay.url})
    expected = stage.delivered()
    assert len(expected) == 500

    new, repeat, requests = {}, {}, {}
    for side in SIDES:
        with scheduler_of(stage, side, paused=True):
            if side == "ours":
                bare = stage.post(creates(relay), scratch, connections=4)
                stage.reset(jobs=20, each=25)
            new[side] = finish(stage, start_collector(stage))
            run_id = start_collector(stage)
            with stage.requests() as requests[side]:
                repeat[side] = finish(stage, run_id)
            assert stage.delivered() == expected
    assert writes(requests["ours"]) == []

    work = "Proxy: 500 new runs, in a task"
    yield Row(work, new["ours"], new["earlier"])
    yield Row(work, new["ours"], bare["seconds"], "bare creates", target=1 / 1.15)
    detail = f"{len(requests['ours'])} requests; against {len(requests['earlier'])} requests"
    yield Row("Proxy: 500 runs already delivered, in a task", repeat["ours"], repeat["earlier"], detail=detail)


@benchmark
def proxy_backlog(scratch):
    """From the start of a collector task that finds 500 new runs until every proxy's task is green.

    Meanwhile a bystander DAG, three empty tasks in a row, is triggered every two seconds.
    """
    stage = shared_stage()
    green, bystander, delivered = {}, {}, {}
    for side in SIDES:
        with scheduler_of(stage, side, paused=False):
            if side == "ours":
                alone = undisturbed_bystander(stage)
            green[side], bystander[side] = drain(stage)
            delivered[side] = stage.delivered()
    assert delivered["ours"] == delivered["earlier"]

    yield Row("Proxy: 500 new runs until all are green", green["ours"], green["earlier"], target=3)
    work = "Proxy: a bystander's median run during that backlog"
    worst = "; against ".join(f"{max(times):.1f} s" for times in bystander.values())
    yield Row(work, median(bystander["ours"]), median(bystander["earlier"]), detail=f"worst {worst}")
    yield Row(work, median(bystander["ours"]), alone, "no backlog", target=1 / 2)


def undisturbed_bystander(stage):
    for _ in range(5):
        stage.trigger("bystander", datetime.now(timezone.utc))
        time.sleep(2)
    times = bystander_times(stage)
    stage.sql("DELETE FROM dag_run WHERE dag_id = 'bystander'")
    return median(times)


@benchmark
def proxy_idle(scratch):
    """A collector task with 1,000 subscriptions finds nothing. The time is that of `execute()` in a real task.

    Ours checks both sides' DAGs and resyncs in its first collection of each hour, which is measured apart.
    """
    stage = shared_stage()
    first, idle = {}, {}
    with stage.pairs(1000):
        for side in SIDES:
            with scheduler_of(stage, side, paused=False):
                stage.reset(jobs=0, each=0)
                first[side] = timed_collection(stage)
                idle[side] = min(timed_collection(stage) for _ in range(3))

    for work, (ours, earlier) in [("first collection of an hour", first.values()), ("nothing new", idle.values())]:
        detail = f"{ours[1]} requests; against {earlier[1]}"
        yield Row(f"Proxy: {work}, 1,000 subscriptions", ours[0], earlier[0], detail=detail)


def timed_collection(stage):
    """Return the seconds and the requests of a collection of the last five minutes."""
    now = datetime.now(timezone.utc)
    run_id = start_collector(stage, [now - timedelta(minutes=5), now])
    with stage.requests() as requests:
        finish(stage, run_id)
    path = f"dags/collector/dagRuns/{run_id}/taskInstances/collect/xcomEntries/return_value"
    return stage.api.get(path).raise_for_status().json()["value"], len(requests)
