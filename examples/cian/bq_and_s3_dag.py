"""Mapped days, each loaded into its own BigQuery partition through GCS, and copied to S3."""

from cian_cloud import TABLE, archive_key, clear_empty_days, partition, upload
from cian_common import clean_up, list_days, scratch_folder, task, thirty_day_dag

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import bigquery_fields


@task
def list_files(collected, run_id=None):
    files = []
    for file in collected or []:
        day = file["date"]
        staged = f"cian/{sanitize_id(run_id)}/{day}.json"
        files.append({**file, "staged": staged, "archived": archive_key(day), "partition": partition(TABLE, day)})
    return files


with thirty_day_dag("cian_bq_and_s3") as dag:
    base_dir = scratch_folder(dag.dag_id)
    days = list_days()
    collect = CianBuilderReportsOperator.partial(task_id="collect", base_dir=base_dir).expand(date=days)
    files = list_files(collect.output)
    uploads = upload(files, bigquery_fields())
    [*uploads, clear_empty_days(days, files)] >> clean_up(base_dir).as_teardown()
