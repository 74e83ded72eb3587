"""Append every night's snapshot to ClickHouse, so that each call keeps its price history."""

import json
from pathlib import Path

from airflow.providers.http.hooks.http import HttpHook
from cian_common import clean_up, scratch_folder, task, thirty_day_dag

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.schema import clickhouse_columns

COLUMNS = clickhouse_columns(add_account_id=True, add_snapshot_ts=True)
TABLES = {"cian_calls": COLUMNS, "cian_snapshots": "account_id String, date Date, snapshot_ts DateTime('UTC')"}


def clickhouse(query, data=b""):
    HttpHook(http_conn_id="clickhouse_http").run("/", data=data, params={"query": query})


@task
def load(files, ti=None):
    snapshot_ts = ti.xcom_pull(task_ids="collect", key="snapshot_ts")  # Clearing a task moves the run's start.
    if not all(Path(file["path"]).exists() for file in files):  # Or the DELETE would lose a snapshot for good.
        raise FileNotFoundError("This run's files have been cleaned up. Clear `collect` too.")
    for table, columns in TABLES.items():
        clickhouse(f"CREATE TABLE IF NOT EXISTS {table} ({columns}) ENGINE = MergeTree ORDER BY (date, snapshot_ts)")
    for table in reversed(TABLES):  # What a failed try left behind would be counted twice.
        clickhouse(f"DELETE FROM {table} WHERE snapshot_ts = '{snapshot_ts}'")
    for file in files:
        clickhouse("INSERT INTO cian_calls FORMAT Parquet", Path(file["path"]).read_bytes())
    # Last, so that half a snapshot never counts. Empty days are listed too: that is what clears them.
    # But a cabinet with no records at all is more likely a bad night at Cian, and keeps its last snapshot.
    answered = {file["account_id"] for file in files}
    empty_days = ti.xcom_pull(task_ids="collect", key="empty_days")
    days = [day for day in [*files, *empty_days] if day["account_id"] in answered]
    rows = [{"account_id": day["account_id"], "date": day["date"], "snapshot_ts": snapshot_ts} for day in days]
    clickhouse("INSERT INTO cian_snapshots FORMAT JSONEachRow", json.dumps(rows))


with thirty_day_dag("cian_clickhouse") as dag:
    base_dir = scratch_folder(dag.dag_id)
    collect = CianBuilderReportsRangeOperator(
        task_id="collect",
        account_ids="all",
        lookback_days="{{ params.days }}",
        base_dir=base_dir,
        output_format="parquet",
        add_account_id=True,
        add_snapshot_ts=True,
    )
    load(collect.output) >> clean_up(base_dir).as_teardown()
