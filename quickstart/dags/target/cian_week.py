"""Collects the past week from every cabinet, as files and as a workbook."""

from datetime import datetime, timezone

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import DAG

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

with DAG(
    "cian_week",
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    is_paused_upon_creation=False,
):
    week = {"account_ids": "all", "lookback_days": 7}
    CianBuilderReportsRangeOperator(task_id="files", base_dir=f"{AIRFLOW_HOME}/cian", **week)
    CianToExcelOperator(task_id="workbook", path=f"{AIRFLOW_HOME}/cian/week.xlsx", language="en", **week)
