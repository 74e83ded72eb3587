"""Every morning, the last 30 days of every cabinet, as files."""

import pendulum

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator

try:
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow import DAG

with DAG(
    "cian_files", schedule="0 6 * * *", start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"), catchup=False
):
    CianBuilderReportsRangeOperator(
        task_id="collect", account_ids="all", lookback_days=30, base_dir="~/cian", retries=2
    )
