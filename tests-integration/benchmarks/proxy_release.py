"""What users wait for: the time from an upstream's success to the release of its consumer."""

import random
import time
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from statistics import median

from benchmarks.harness import Row, benchmark
from benchmarks.proxy_stage import FIRST_PARTITION, shared_stage

WATCHED_DELAYS = """
SELECT task.end_date - source.end_date
FROM dag_run source
JOIN dag_run proxy ON proxy.dag_id = replace(source.dag_id, 'job', 'proxy') AND proxy.logical_date = source.logical_date
JOIN task_instance task ON (task.dag_id, task.run_id) = (proxy.dag_id, proxy.run_id) AND task.state = 'success'
WHERE source.dag_id ~ '^job_'
"""
SENSOR_DELAYS = """
SELECT sensor.end_date - source.end_date
FROM dag_run source JOIN task_instance sensor ON sensor.task_id = source.dag_id AND sensor.state = 'success'
"""


@contextmanager
def watched_cluster(stage):
    stage.reset(jobs=0, each=0)
    stage.env["WATCH"] = "1"
    stage.start_service("triggerer")
    stage.airflow("dags", "reserialize")
    stage.wait(lambda: stage.api.get("monitor/health").json()["triggerer"]["status"] == "healthy", "the triggerer")
    stage.start_service("scheduler")
    try:
        yield
    finally:
        stage.stop_service("scheduler")
        stage.stop_service("triggerer")
        del stage.env["WATCH"]
        stage.sql("DELETE FROM dag_run; DELETE FROM dag WHERE dag_id IN ('watcher', 'remote_consumer')")


def wait_for_tasks(stage, dag_id, state, count):
    query = "SELECT count(*) FROM task_instance WHERE dag_id = %s AND state = %s"
    stage.wait(lambda: stage.sql(query, [dag_id, state]) == [(count,)], f"{dag_id} to be {state}")


def delays(stage, query, count):
    stage.wait(lambda: len(stage.sql(query)) == count, "every release")
    return [delay.total_seconds() for (delay,) in stage.sql(query)]


def watched_delays(stage, runs=30):
    wait_for_tasks(stage, "watcher", "deferred", 1)
    dice = random.Random(0)
    for number in range(runs):
        if number == runs // 2:
            stage.sql("DELETE FROM variable")  # without its marks, the collector checks its DAGs and resyncs
        stage.trigger(f"job_{number % 20}", FIRST_PARTITION + timedelta(days=number))
        time.sleep(dice.uniform(1, 8))
    return delays(stage, WATCHED_DELAYS, runs)


def sensor_delays(stage, sensors=12):
    stage.sql("UPDATE dag SET is_paused = true WHERE dag_id = 'watcher'; DELETE FROM dag_run")
    date = datetime.now(timezone.utc)
    stage.trigger("remote_consumer", date)
    wait_for_tasks(stage, "remote_consumer", "up_for_reschedule", sensors)
    for number in range(sensors):
        stage.trigger(f"job_{number}", date)
        time.sleep(60 / sensors)  # evenly over one poke interval
    return delays(stage, SENSOR_DELAYS, sensors)


@benchmark
def proxy_release(scratch):
    """Thirty upstream runs succeed at random moments over two minutes, and each is timed to its green proxy task.

    That takes in two handovers between collector runs, and one resync. Then twelve more are timed to the success of a
    `RemoteExternalTaskSensor` at its default poke interval.
    """
    stage = shared_stage()
    with watched_cluster(stage):
        ours, theirs = watched_delays(stage), sensor_delays(stage)
    for name, of, allowed_seconds in [("median", median, 5), ("worst", max, 10)]:
        work = f"Proxy: upstream success to release, {name}"
        yield Row(work, of(ours), of(theirs), "the remote sensor", target=of(theirs) / allowed_seconds)
