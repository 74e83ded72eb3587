"""The steps that the BigQuery examples share. Put your own buckets and table here."""

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.transfers.local_to_s3 import LocalFilesystemToS3Operator
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
from airflow.providers.google.cloud.transfers.local_to_gcs import LocalFilesystemToGCSOperator
from cian_common import task

from airflow_provider_cian.hooks import CianHook

GCS_BUCKET = "my-staging-bucket"
S3_BUCKET = "my-archive-bucket"
TABLE = "my-project.cian.builder_reports"


def partition(table, day):
    return f"{table}${day.replace('-', '')}"


def archive_key(day):
    return f"cian/{day}.json"


def upload(files, schema_fields):
    """Add the mapped tasks that load BigQuery through GCS and copy to S3, and return the last ones.

    Each file is a dict with its local `path`, its `staged` and `archived` keys, and its `partition`.
    """
    to_gcs = LocalFilesystemToGCSOperator.partial(task_id="to_gcs", bucket=GCS_BUCKET).expand_kwargs(
        files.map(lambda file: {"src": file["path"], "dst": file["staged"]})
    )
    to_bigquery = GCSToBigQueryOperator.partial(
        task_id="to_bigquery",
        bucket=GCS_BUCKET,
        source_format="NEWLINE_DELIMITED_JSON",
        schema_fields=schema_fields,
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
    return [to_bigquery, to_s3]


@task
def clear_empty_days(days, files, table=TABLE, account_id=None, clear_archive=True):
    """No load replaces a day that has lost all its records, so it must be cleared."""
    days_with_records = {file["date"] for file in files or []}
    if not days_with_records:
        return  # That is more likely a bad night at Cian than a month without a call.
    for day in set(days) - days_with_records:
        if CianHook(account_id=account_id).get_builder_reports(day):
            continue  # Not empty: a task that is marked successful by hand leaves no file either.
        BigQueryHook().delete_table(table_id=partition(table, day), not_found_ok=True)
        if clear_archive:
            S3Hook().delete_objects(S3_BUCKET, archive_key(day))
