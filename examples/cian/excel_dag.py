"""Every Monday, a workbook of the last 30 days for the marketing team."""

import pendulum

from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

try:
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow import DAG

with DAG(
    "cian_excel",
    schedule="0 6 * * 1",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    CianToExcelOperator(
        task_id="workbook",
        account_ids="all",
        lookback_days="{{ params.days }}",
        path="~/cian/reports/cian-{{ run_id | replace(':', '') }}.xlsx",
        language="ru",
    )
