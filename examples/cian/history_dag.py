"""Load years of history into S3, one task for each month. Trigger it with the first and last day."""

from datetime import date, timedelta

from cian_common import DAG, task

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator


@task
def list_months(params=None):
    first = date.fromisoformat(params["first_day"])
    last = date.fromisoformat(params["last_day"])
    months = []
    while first <= last:
        next_month = (first.replace(day=1) + timedelta(days=31)).replace(day=1)
        months.append({"date_from": str(first), "date_to": str(min(next_month - timedelta(days=1), last))})
        first = next_month
    return months


with DAG("cian_history", schedule=None, params={"first_day": "2024-01-01", "last_day": "2025-12-31"}):
    CianBuilderReportsRangeOperator.partial(
        task_id="collect",
        account_ids="all",
        base_dir="s3://aws_default@my-archive-bucket/cian",
        output_format="parquet",
        add_account_id=True,
        retries=2,
        max_active_tis_per_dag=2,  # The months share each token's ten requests a second.
    ).expand_kwargs(list_months())
