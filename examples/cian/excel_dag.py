"""Every Monday, a workbook of the last 30 days for the marketing team."""

from cian_common import thirty_day_dag

from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

with thirty_day_dag("cian_excel", schedule="0 6 * * 1"):
    CianToExcelOperator(
        task_id="workbook",
        account_ids="all",
        lookback_days="{{ params.days }}",
        path="~/cian/reports/cian-{{ run_id | replace(':', '') }}.xlsx",
        language="ru",
    )
