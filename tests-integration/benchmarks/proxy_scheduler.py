"""Collections as real tasks. Each release in turn supplies the DAGs and runs the scheduler."""

import time
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import partial
from statistics import median

from loopback import Relay

from benchmarks.harness import Row, benchmark
from benchmarks.proxy_stage import SIDES, WINDOW, creates, python_of, shared_stage, writes


@contextmanager
def scheduler_of(stage, side, *, paused, per_loop=20):
    """Run a warmed-up scheduler, with 500 runs at the source and none delivered."""
    stage.python = python_of(side)
    stage.env["AIRFLOW__SCHEDULER__MAX_DAGRUNS_PER_LOOP_TO_SCHEDULE"] = str(per_loop)
    stage.reset(jobs=0, each=0)
    stage.airflow("dags", "reserialize")
    stage.start_service("scheduler")
    try:
        finish(stage, start_collector(stage))
        stage.reset(jobs=20, each=25)
        pause_proxies(stage, paused)
        yield
    finally:
        stage.stop_service("scheduler")
        pause_proxies(stage, False)
        stage.python = python_of("ours")
        if side != "ours":
            stage.airflow("dags", "reserialize")


def start_collector(stage):
    now = datetime.now(timezone.utc)
    return stage.trigger("collector", now, data_interval_start=WINDOW[0], data_interval_end=WINDOW[1])


def finish(stage, run_id):
    """Return the task's seconds. The wait polls the database, which leaves the API to the collector."""
    query = "SELECT state, duration FROM task_instance WHERE run_id = %s AND state IN ('success', 'failed')"
    [(state, seconds)] = stage.wait(lambda: stage.sql(query, [run_id]), "the collector")
    assert state == "success"
    return seconds


def pause_proxies(stage, paused):
    stage.sql("UPDATE dag SET is_paused = %s WHERE dag_id ~ '^proxy_'", [paused])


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

    Meanwhile a bystander DAG, three empty tasks in a row, is triggered every two seconds. The scheduler examines
    `max_dagruns_per_loop_to_schedule` runs in a loop and then sleeps for up to a second, so both are measured with
    Airflow's default of 20, and again with 200. The limit is the time that the scheduler alone takes over 500 runs
    that already exist.
    """
    stage = shared_stage()
    with scheduler_of(stage, "ours", paused=True):
        finish(stage, start_collector(stage))
        began = datetime.now(timezone.utc)
        pause_proxies(stage, False)
        limit = (stage.wait(partial(last_green, stage), "the backlog") - began).total_seconds()
        expected = stage.delivered()
        stage.reset(jobs=0, each=0)
        stage.trigger("bystander", datetime.now(timezone.utc))
        [alone] = bystander_times(stage)

    for per_loop in (20, 200):
        green, bystander = {}, {}
        for side in SIDES:
            with scheduler_of(stage, side, paused=False, per_loop=per_loop):
                green[side], bystander[side] = drain(stage)
                assert stage.delivered() == expected
        work = f"Proxy: 500 new runs until all are green, {per_loop} a loop"
        yield Row(work, *green.values(), target=2 if per_loop == 20 else None)
        if per_loop == 20:
            yield Row(work, green["ours"], limit, "the scheduler alone")
        worst = "; against ".join(f"{max(times):.1f} s" for times in bystander.values())
        work, detail = f"Proxy: a bystander's median run, {per_loop} a loop", f"worst {worst}; alone {alone:.1f} s"
        yield Row(work, *map(median, bystander.values()), detail=detail)
