"""One task for each day collects, loads and copies it, so that workers need no shared disk."""

import tempfile

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.hooks.gcs import GCSHook
from cian_cloud import GCS_BUCKET, S3_BUCKET, TABLE, archive_key, clear_empty_days, partition
from cian_common import list_days, task, thirty_day_dag

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import bigquery_fields


@task
def process_date(day, run_id=None, dag_run=None):
    staged = f"cian/{sanitize_id(run_id)}/{day}.json"
    with tempfile.TemporaryDirectory() as folder:
        collect = CianBuilderReportsOperator(task_id="collect", date=day, base_dir=folder)
        file = collect.execute({"run_id": run_id, "dag_run": dag_run})
        if file is None:
            return None
        GCSHook().upload(GCS_BUCKET, staged, file["path"])
        S3Hook().load_file(file["path"], archive_key(day), S3_BUCKET, replace=True)
    project, dataset, table = partition(TABLE, day).split(".")
    load = {
        "sourceUris": [f"gs://{GCS_BUCKET}/{staged}"],
        "sourceFormat": "NEWLINE_DELIMITED_JSON",
        "destinationTable": {"projectId": project, "datasetId": dataset, "tableId": table},
        "schema": {"fields": bigquery_fields()},
        "timePartitioning": {"type": "DAY", "field": "date"},
        "writeDisposition": "WRITE_TRUNCATE",
    }
    BigQueryHook().insert_job(configuration={"load": load}, project_id=project)
    return {"date": day}


with thirty_day_dag("cian_bq_and_s3_v2"):
    days = list_days()
    clear_empty_days(days, process_date.expand(day=days))
