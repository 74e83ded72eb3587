"""One task for each day does it all, so that workers need no shared disk."""

import tempfile

import pendulum
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.hooks.gcs import GCSHook

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import bigquery_fields

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

GCS_BUCKET = "my-staging-bucket"
S3_BUCKET = "my-archive-bucket"
TABLE = "my-project.cian.builder_reports"


@task
def list_days(params=None, data_interval_end=None):
    today = pendulum.instance(data_interval_end or pendulum.now()).in_timezone("Europe/Moscow")
    return [today.subtract(days=back).to_date_string() for back in range(params["days"], 0, -1)]


@task
def process_date(day, run_id=None, dag_run=None):
    partition, archived = f"{TABLE}${day.replace('-', '')}", f"cian/{day}.json"
    staged = f"cian/{sanitize_id(run_id)}/{day}.json"
    with tempfile.TemporaryDirectory() as folder:
        collect = CianBuilderReportsOperator(task_id="collect", date=day, base_dir=folder)
        file = collect.execute({"run_id": run_id, "dag_run": dag_run})
        if file is None:
            BigQueryHook().delete_table(table_id=partition, not_found_ok=True)
            S3Hook().delete_objects(S3_BUCKET, archived)
            return
        GCSHook().upload(GCS_BUCKET, staged, file["path"])
        S3Hook().load_file(file["path"], archived, S3_BUCKET, replace=True)
    project, dataset, table = partition.split(".")
    load = {
        "sourceUris": [f"gs://{GCS_BUCKET}/{staged}"],
        "sourceFormat": "NEWLINE_DELIMITED_JSON",
        "destinationTable": {"projectId": project, "datasetId": dataset, "tableId": table},
        "schema": {"fields": bigquery_fields()},
        "timePartitioning": {"type": "DAY", "field": "date"},
        "writeDisposition": "WRITE_TRUNCATE",
    }
    BigQueryHook().insert_job(configuration={"load": load}, project_id=project)


with DAG(
    "cian_bq_and_s3_v2",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    process_date.expand(day=list_days())
