"""One collector with a folder and tables of its own: how to run it in a fork, and how to read what it stored."""

import io
import json
import logging
import os
import re
import resource
import shutil
import subprocess
import tempfile
import zipfile
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from uuid import uuid4

import psycopg2
import structlog
from airflow.providers.postgres.hooks.postgres import PostgresHook
from faults.trial import run_forked

from airflow_provider_cian.api import pace
from airflow_provider_cian.hooks import cian as hook_module
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
from quickstart.cian_sandbox import CianSandbox

# Loaded here, or every fork would load them again.
for module in (
    "airflow_provider_cian._http.client",
    "airflow_provider_cian.destinations.workbook.sheets",
    "airflow.providers.amazon.aws.fs.s3",
    "httpcore",
    "pyarrow.compute",
    "pyarrow.parquet",
    "s3fs",
):
    __import__(module)

DESTINATIONS = ("json", "postgres", "workbook", "csv", "postgres", "parquet", "s3")
PAGE = 4096


def warm_up(database_url):
    """Do once what takes most of a task's first second: Airflow's look-ups of providers, secrets and drivers."""
    with CianSandbox() as cian, patch.dict(os.environ, _environment(cian.connection("111"), database_url)):
        hook_module.CianHook().get_conn().close()
        PostgresHook().get_conn().close()
        CianToPostgresOperator(task_id="warm", table="warm")


def _environment(connection, database_url):
    return {
        "AIRFLOW_CONN_CIAN_DEFAULT": json.dumps(connection),
        "AIRFLOW_CONN_POSTGRES_DEFAULT": str(database_url).replace("postgresql:", "postgres:"),
    }


def day(number):
    return str(date(2025, 1, 1) + timedelta(days=number))


class Stage:
    """`destination` is a file format, "postgres", "s3" or "workbook". The worker's temporary files are in `folder`."""

    def __init__(self, destination, folder, database_url=None, bucket=None):
        self.destination, self.folder, self._url, self.bucket = destination, folder, database_url, bucket
        self._out, self._table = folder / "out", f"calls_{uuid4().hex}"
        if destination == "s3":
            self._out = f"s3://store@{bucket.name}/{self._table}"
        self._mounted = False
        folder.mkdir(exist_ok=True)

    def task(self, connection, days, *, run=0, free_bytes=None, s3_url=None):
        """A task for `run_forked`. A later `run` is the same DAG run, cleared, so it replaces the same files."""
        start = datetime(2026, 4, 1, run, tzinfo=timezone.utc)

        def execute():
            structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
            logging.disable()
            os.environ.update(_environment(connection, self._url))
            if self.destination == "s3":
                os.environ["AIRFLOW_CONN_STORE"] = json.dumps(self.bucket.connection(s3_url))
            tempfile.tempdir = str(self.folder)
            pace.INTERVAL_SECONDS, hook_module.sleep = 0, lambda seconds: None
            operator = self._operator(task_id="collect", account_ids="all", date_from=day(0), date_to=day(days - 1))
            self._leave_free(free_bytes)
            # Never the last try, on which a workbook would give up its comparison.
            ti = SimpleNamespace(map_index=-1, try_number=1, max_tries=1, xcom_push=lambda key, value: None)
            result = operator.execute({"run_id": "run", "dag_run": SimpleNamespace(start_date=start), "ti": ti})
            return json.loads(json.dumps(result).replace(str(self._out), ""))

        return execute

    def _operator(self, **options):
        if self.destination == "postgres":
            return CianToPostgresOperator(table=self._table, allow_mass_change=True, **options)
        if self.destination == "workbook":
            return CianToExcelOperator(path=self._out / "report.xlsx", retries=1, **options)
        output_format = "json" if self.destination == "s3" else self.destination
        return CianBuilderReportsRangeOperator(base_dir=self._out, output_format=output_format, **options)

    @contextmanager
    def on_a_small_disk(self):
        """Mount a real one where this user may. Elsewhere a limit on file size stands in for a full disk."""
        mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", self.folder]
        self._mounted = bool(shutil.which("mount")) and not subprocess.run(mount, capture_output=True).returncode
        try:
            yield "full disk" if self._mounted else "file-size limit"
        finally:
            if self._mounted:
                subprocess.run(["umount", "--lazy", self.folder], check=True)

    def _leave_free(self, size):
        if self._mounted:
            with (self.folder / "ballast").open("wb") as ballast:
                if size is not None:
                    ballast.write(bytes(shutil.disk_usage(self.folder).free - size))
        elif size is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (size // 16, size // 16))

    def stored(self):
        """Everything stored, by the unit that must change all at once. Names of bookkeeping start with a dot."""
        if self.destination == "postgres":
            # In a fork, so that no other thread forks while this process is inside libpq.
            while (ending := run_forked(self._read_tables)).state != "success":
                assert ending.result.startswith(("OperationalError", "DatabaseError")), ending.result  # restarting
            return ending.result
        # A token's sample is of whichever day came first.
        files = {name: content for name, content in self._read_files().items() if "/.tokens/" not in name}
        return {"." * Path(name).name.startswith(".") + name: _comparable(name, files[name]) for name in files}

    def _read_files(self):
        if self.destination == "s3":
            return self.bucket.contents(f"{self._table}/")
        paths = [path for path in self._out.rglob("*") if path.is_file()]
        return {str(path.relative_to(self._out)): path.read_bytes() for path in paths}

    def _read_tables(self):
        day_key = "account_id || '/' || date"
        row = "(to_jsonb(each) - 'change_id' - 'loaded_at' - 'unfinished')::text"
        # Days are marked as unfinished before they are fetched, so that mark is bookkeeping.
        each_table = [
            f"SELECT {day_key}, {row} FROM {self._table} each",
            f"SELECT {day_key}, {row} FROM {self._table}_changes each",
            f"SELECT {day_key}, {row} FROM {self._table}_ledger each WHERE snapshot_ts IS NOT NULL",
            f"SELECT '.unfinished', {day_key} FROM {self._table}_ledger WHERE unfinished",
            f"SELECT '.buildings', each::text FROM {self._table}_buildings each",
        ]
        found = defaultdict(list)
        with closing(psycopg2.connect(self._url)) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT to_regclass(%s)", [self._table])
            if cursor.fetchone()[0]:
                cursor.execute(" UNION ALL ".join(each_table) + " ORDER BY 1, 2")
                for key, row in cursor:
                    found[key].append(row)
        return dict(found)


def _comparable(name, content):
    if not name.endswith(".xlsx") or not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    # These two hold the time of writing and of fetching.
    del parts["docProps/core.xml"]
    parts["xl/sharedStrings.xml"] = re.sub(rb"\d\d\.\d\d\.\d{4} \d\d:\d\d", b"", parts["xl/sharedStrings.xml"])
    return parts
