"""The destinations that the earlier release lacks, on the newest Airflow, each beside its own floor."""

import logging
import sys
import time
from contextlib import closing
from pathlib import Path

import boto3
import openpyxl
import pyarrow.parquet
from cian.clickhouse_server import ClickHouse
from moto.server import ThreadedMotoServer

from airflow_provider_cian.schema import clickhouse_columns
from benchmarks.cian_stage import RANGE, paths_of, run
from benchmarks.harness import Row, benchmark, cost
from quickstart.cian_sandbox import CianSandbox

EXCEL = "transfers.cian_to_excel.CianToExcelOperator"
CLICKHOUSE = "transfers.cian_to_clickhouse.CianToClickHouseOperator"
SIZES = (1_000, 100_000)
DAY = {"date_from": "2026-03-01", "date_to": "2026-03-01", "account_ids": ["111"]}


def days():
    """A sandbox for each size, with its answer made in advance, and a way to run one task against it."""
    for count in SIZES:
        with CianSandbox(records_per_day=count, buildings=1, seed=count, rate_limit=None) as sandbox:
            sandbox.answer(f"/v1/get-builder-reports/?onDate={DAY['date_to']}", f"Bearer {sandbox.tokens['111']}")
            yield count, sandbox


def collect(sandbox, scratch, operator, connections=None, **options):
    return run(sys.executable, sandbox, scratch, operator, [DAY | options], **(connections or {}))


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


@benchmark
def cian_formats(scratch):
    """Parquet and the workbook, beside JSON. Their times include importing pyarrow and XlsxWriter."""
    for count, sandbox in days():
        plain = collect(sandbox, scratch, RANGE, base_dir=str(scratch))
        parquet = collect(sandbox, scratch, RANGE, base_dir=str(scratch), output_format="parquet")
        excel = collect(sandbox, scratch, EXCEL, path=str(scratch / "a.xlsx"), compare=False)
        assert pyarrow.parquet.read_metadata(paths_of(parquet)[0]).num_rows == count
        with closing(openpyxl.load_workbook(excel["result"][0], read_only=True)) as workbook:
            assert count + 1 in [sheet.max_row for sheet in workbook]
        for name, ours in (("Parquet", parquet), ("the workbook", excel)):
            yield Row(
                f"Cian: {count:,} records to {name}", ours["seconds"], plain["seconds"], "JSON", detail=cost(ours)
            )


@benchmark
def cian_clickhouse(scratch):
    """A first load and a reload into chdb, beside collecting a Parquet file and a plain INSERT of it."""
    with ClickHouse(scratch / "clickhouse") as server:
        connections = {"clickhouse_default": server.connection()}
        for count, sandbox in days():
            table = f"calls_{count}"
            first, again = (collect(sandbox, scratch, CLICKHOUSE, connections, table=table) for _ in range(2))
            file = collect(sandbox, scratch, RANGE, base_dir=str(scratch), output_format="parquet")
            server.query(f"CREATE TABLE plain_{count} ({clickhouse_columns()}) ENGINE = MergeTree ORDER BY date")
            insert = f"INSERT INTO plain_{count} FROM INFILE '{paths_of(file)[0]}' FORMAT Parquet"
            floor = file["seconds"] + seconds_of(server.query, insert)
            totals = "SELECT count(), sum(billing_price) FROM "
            assert server.query(totals + table) == server.query(f"{totals}plain_{count}")
            for name, ours in (("first load", first), ("reload", again)):
                work = f"Cian: {count:,} records to ClickHouse, {name}"
                yield Row(work, ours["seconds"], floor, "Parquet and INSERT", detail=cost(ours))


@benchmark
def cian_s3(scratch):
    """JSON to moto's S3 server, beside a local file and one upload of it. Ours includes importing the S3 libraries."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    place = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "region_name": "us-east-1"}
    connections = {"aws_default": {"conn_type": "aws", "login": "made-up", "password": "made-up", "extra": place}}
    s3 = boto3.resource("s3", aws_access_key_id="made-up", aws_secret_access_key="made-up", **place)
    bucket = s3.create_bucket(Bucket="bench")
    for count, sandbox in days():
        ours = collect(sandbox, scratch, RANGE, connections, base_dir="s3://aws_default@bench")
        local = collect(sandbox, scratch, RANGE, base_dir=str(scratch))
        upload = seconds_of(bucket.upload_file, paths_of(local)[0], "uploaded")
        stored = bucket.Object(paths_of(ours)[0].partition("bench/")[2]).get()["Body"].read()
        assert stored == Path(paths_of(local)[0]).read_bytes()
        floor = local["seconds"] + upload
        yield Row(f"Cian: {count:,} records to S3", ours["seconds"], floor, "JSON and an upload", detail=cost(ours))
    server.stop()
