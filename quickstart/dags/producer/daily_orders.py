"""The producer cluster's real DAG."""

from datetime import datetime, timezone

from airflow.sdk import dag, task
from airflow.timetables.interval import CronDataIntervalTimetable


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    is_paused_upon_creation=False,
)
def daily_orders():
    @task
    def load_orders(ds=None):
        print(f"Loaded the orders of {ds}")

    load_orders()


daily_orders()
