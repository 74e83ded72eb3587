"""A workbook from the table that postgres_dag.py loads. Trigger it with a month's first and last day."""

from cian_common import DAG

from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

with DAG("cian_monthly_workbook", schedule=None, params={"first_day": "2026-02-01", "last_day": "2026-02-28"}):
    CianToExcelOperator(
        task_id="workbook",
        postgres_conn_id="warehouse",
        table="cian_calls",
        date_from="{{ params.first_day }}",
        date_to="{{ params.last_day }}",
        path="~/cian/reports/cian-{{ params.first_day }}.xlsx",
    )
