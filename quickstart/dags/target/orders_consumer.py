"""Waits for the producer's daily_orders as if it were a local DAG."""

from datetime import datetime, timezone

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "orders_consumer",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    is_paused_upon_creation=False,
):
    wait = ExternalTaskSensor(
        task_id="wait_for_orders", external_dag_id="daily_orders", external_task_id="done", poke_interval=2
    )
    wait >> EmptyOperator(task_id="build_report")
