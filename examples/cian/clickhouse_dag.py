"""Append every night's snapshot to ClickHouse, so that each call keeps its price history."""

import json
import shutil
import tempfile
from pathlib import Path

import pendulum
from airflow.providers.http.hooks.http import HttpHook

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.schema import clickhouse_columns

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

# A folder of this DAG's own, on a disk that all its tasks share.
BASE_DIR = Path(tempfile.gettempdir(), "cian_clickhouse")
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
    days = [*files, *ti.xcom_pull(task_ids="collect", key="empty_days")]
    rows = [{"account_id": day["account_id"], "date": day["date"], "snapshot_ts": snapshot_ts} for day in days]
    clickhouse("INSERT INTO cian_snapshots FORMAT JSONEachRow", json.dumps(rows))


# A teardown runs whatever happens. An "all_done" task would too, but would turn a failed run green.
@task
def clean_up(run_id=None):
    for folder in list(BASE_DIR.rglob(sanitize_id(run_id))):
        shutil.rmtree(folder)


with DAG(
    "cian_clickhouse",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    collect = CianBuilderReportsRangeOperator(
        task_id="collect",
        account_ids="all",
        lookback_days="{{ params.days }}",
        base_dir=str(BASE_DIR),
        output_format="parquet",
        add_account_id=True,
        add_snapshot_ts=True,
    )
    load(collect.output) >> clean_up().as_teardown()
