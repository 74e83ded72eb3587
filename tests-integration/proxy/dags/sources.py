"""Source DAGs for Airflow 2 and 3. They stay paused, and tests give their runs a state, except for `live`."""

import os
import time
from datetime import datetime, timezone
from pathlib import Path

from airflow.timetables.interval import CronDataIntervalTimetable

try:
    from airflow.sdk import DAG, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task

START = datetime(2020, 1, 1, tzinfo=timezone.utc)


@task
def work(item=None):
    pass


for name in ("orders", "payments", "refunds"):
    with DAG(name, schedule=CronDataIntervalTimetable("0 0 * * *", "UTC"), start_date=START, catchup=False):
        work.override(task_id="extract")()
        work.override(task_id="load")()
        work.override(task_id="each").expand(item=[0, 1, 2])

with DAG("weekdays", schedule=CronDataIntervalTimetable("0 0 * * 1-5", "UTC"), start_date=START, catchup=False):
    work()


@task
def obey():
    """Wait for the test to say how this ends."""
    verdict = Path(os.environ["AIRFLOW_HOME"]) / "verdict"
    while not verdict.exists():
        time.sleep(0.2)
    assert verdict.read_text() == "succeed"


with DAG("live", schedule=None, start_date=START, is_paused_upon_creation=False):
    obey()
