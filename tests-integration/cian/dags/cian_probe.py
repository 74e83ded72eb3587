"""What only a real scheduler shows: mapped tasks in processes of their own, a retry, and XCom."""

from datetime import timedelta

import pendulum

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator, CianBuilderReportsRangeOperator

try:
    from airflow.sdk import DAG
except ImportError:
    from airflow import DAG

with DAG("cian_probe", schedule=None, start_date=pendulum.datetime(2026, 1, 1), is_paused_upon_creation=False):
    options = {"base_dir": "~/probe", "add_snapshot_ts": True}
    CianBuilderReportsOperator.partial(task_id="mapped", account_id="{{ 110 + 1 }}", **options).expand(
        date=["2020-01-01", "02.01.2020", "2020-01-03"]
    )
    CianBuilderReportsRangeOperator(
        task_id="range",
        account_ids=["222"],
        date_from="2020-01-01",
        date_to="2020-01-03",
        retries=1,
        retry_delay=timedelta(0),
        **options,
    )
