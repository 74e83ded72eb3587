"""Mapped days, each loaded into its own BigQuery partition through GCS, and copied to S3."""

import shutil
import tempfile
from pathlib import Path

import pendulum
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.transfers.local_to_s3 import LocalFilesystemToS3Operator
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
from airflow.providers.google.cloud.transfers.local_to_gcs import LocalFilesystemToGCSOperator

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.hooks import CianHook
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import bigquery_fields

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

# A folder of this DAG's own, on a disk that all its tasks share.
BASE_DIR = Path(tempfile.gettempdir(), "cian_bq_and_s3")
GCS_BUCKET = "my-staging-bucket"
S3_BUCKET = "my-archive-bucket"
TABLE = "my-project.cian.builder_reports"


def places(day):
    return {"partition": f"{TABLE}${day.replace('-', '')}", "archived": f"cian/{day}.json"}


@task
def list_days(params=None, data_interval_end=None):
    today = pendulum.instance(data_interval_end or pendulum.now()).in_timezone("Europe/Moscow")
    return [today.subtract(days=back).to_date_string() for back in range(params["days"], 0, -1)]


@task
def list_files(collected, run_id=None):
    return [
        {**file, **places(file["date"]), "staged": f"cian/{sanitize_id(run_id)}/{file['date']}.json"}
        for file in collected or []
    ]


@task
def clear_empty_days(days, files):
    # No load replaces a day that has lost all its records, so it must be cleared.
    for day in set(days) - {file["date"] for file in files}:
        if CianHook().get_builder_reports(day):
            continue  # Not empty: a task that is marked successful by hand leaves no file either.
        BigQueryHook().delete_table(table_id=places(day)["partition"], not_found_ok=True)
        S3Hook().delete_objects(S3_BUCKET, places(day)["archived"])


# A teardown runs whatever happens. An "all_done" task would too, but would turn a failed run green.
@task
def clean_up(run_id=None):
    for folder in list(BASE_DIR.rglob(sanitize_id(run_id))):
        shutil.rmtree(folder)


with DAG(
    "cian_bq_and_s3",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    days = list_days()
    collect = CianBuilderReportsOperator.partial(task_id="collect", base_dir=str(BASE_DIR)).expand(date=days)
    files = list_files(collect.output)
    to_gcs = LocalFilesystemToGCSOperator.partial(task_id="to_gcs", bucket=GCS_BUCKET).expand_kwargs(
        files.map(lambda file: {"src": file["path"], "dst": file["staged"]})
    )
    to_bigquery = GCSToBigQueryOperator.partial(
        task_id="to_bigquery",
        bucket=GCS_BUCKET,
        source_format="NEWLINE_DELIMITED_JSON",
        schema_fields=bigquery_fields(),
        autodetect=False,
        time_partitioning={"type": "DAY", "field": "date"},
        write_disposition="WRITE_TRUNCATE",
    ).expand_kwargs(
        files.map(
            lambda file: {"source_objects": [file["staged"]], "destination_project_dataset_table": file["partition"]}
        )
    )
    to_s3 = LocalFilesystemToS3Operator.partial(task_id="to_s3", dest_bucket=S3_BUCKET, replace=True).expand_kwargs(
        files.map(lambda file: {"filename": file["path"], "dest_key": file["archived"]})
    )
    to_gcs >> to_bigquery
    [to_bigquery, to_s3, clear_empty_days(days, files)] >> clean_up().as_teardown()
