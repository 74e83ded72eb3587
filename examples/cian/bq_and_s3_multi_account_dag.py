"""A task group for each cabinet. BigQuery gets its latest snapshot, and S3 keeps every snapshot."""

from cian_cloud import TABLE, clear_empty_days, partition, upload
from cian_common import TaskGroup, clean_up, list_days, scratch_folder, task, thirty_day_dag

from airflow_provider_cian.accounts import list_accounts, sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import bigquery_fields


@task
def list_files(cabinet, table, collected, run_id=None):
    files = []
    for file in collected or []:
        key = f"cian/{cabinet}/{file['date']}/{sanitize_id(run_id)}.json"
        files.append({**file, "staged": key, "archived": key, "partition": partition(table, file["date"])})
    return files


with thirty_day_dag("cian_multi_account") as dag:
    base_dir = scratch_folder(dag.dag_id)
    days = list_days()
    cleaned = clean_up(base_dir).as_teardown()
    for account in list_accounts("cian_default"):
        table = f"{TABLE}_{account.id}"
        with TaskGroup(f"cabinet_{account.id}"):
            collect = CianBuilderReportsOperator.partial(
                task_id="collect", account_id=account.id, base_dir=base_dir, add_snapshot_ts=True
            ).expand(date=days)
            files = list_files(account.id, table, collect.output)
            uploads = upload(files, bigquery_fields(add_snapshot_ts=True))
            cleared = clear_empty_days(days, files, table, account.id, clear_archive=False)
            [*uploads, cleared] >> cleaned
