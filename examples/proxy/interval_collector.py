"""A collector with one run for each quarter of an hour, in a pool that protects a scarce source."""

from datetime import UTC, datetime

from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

SUBSCRIPTIONS = [{"origin_job_id": "orders", "alias": "orders.daily", "metadata": {"team": "finance"}}]

build_proxy_dags(SUBSCRIPTIONS, owner="platform")

with DAG(
    "interval_relay",
    schedule=CronDataIntervalTimetable("*/15 * * * *", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=True,
    max_active_runs=1,
):
    DAGRunProxyOperator(
        task_id="collect",
        conn_id="producer_airflow",
        target_conn_id="this_airflow",
        origin="airflow",
        subscriptions=SUBSCRIPTIONS,
        pool="producer_api",
        retries=2,
    )
