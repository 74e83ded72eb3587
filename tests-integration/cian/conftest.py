import json
import os
import tempfile
from contextlib import closing
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from uuid import uuid4

import pytest
from faults.cian_api import ScriptedCian

if "AIRFLOW_HOME" not in os.environ:  # Importing Airflow would write to the developer's own.
    _airflow_home = tempfile.TemporaryDirectory(prefix="airflow-home-")
    os.environ["AIRFLOW_HOME"] = _airflow_home.name


@pytest.fixture
def connect(monkeypatch):
    def connect(conn_id, connection):
        text = connection if isinstance(connection, str) else json.dumps(connection)
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", text)

    return connect


@pytest.fixture
def cian(connect, monkeypatch):
    """Two cabinets behind `cian_default`, with neither a rate limit nor a pace, and no waits between retries."""
    monkeypatch.setattr("airflow_provider_cian.api.pace.INTERVAL_SECONDS", 0)
    monkeypatch.setattr("airflow_provider_cian.hooks.cian.sleep", lambda seconds: None)
    with ScriptedCian(cabinets=("111", "222"), buildings=3, records_per_day=8, rate_limit=None) as sandbox:
        connect("cian_default", sandbox.connection())
        yield sandbox


@pytest.fixture
def run_at():
    """Make the context of a run that began this many hours after a fixed moment."""

    def context(hours):
        start = datetime(2026, 4, 1, tzinfo=timezone.utc) + timedelta(hours=hours)
        return {"run_id": f"run_{hours}", "dag_run": SimpleNamespace(start_date=start)}

    return context


@pytest.fixture
def database_template():
    return "template1"


@pytest.fixture
def database(postgres, connect, database_template):
    """A new database behind the connection `warehouse`."""
    import psycopg2

    name = f"cian_{uuid4().hex}"
    url = postgres.create_database(name, database_template)
    connect("warehouse", url.replace("postgresql://", "postgres://"))
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        connection.set_client_encoding("UTF8")

        def query(statement, *params):
            with connection.cursor() as cursor:
                cursor.execute(statement, params or None)
                return cursor.fetchall() if cursor.description else None

        yield SimpleNamespace(name=name, url=url, query=query, connection=connection)


@pytest.fixture(params=["psycopg 3", pytest.param("psycopg 2", marks=pytest.mark.full)])
def driver(request, monkeypatch):
    """PostgresHook takes psycopg 3 where it is installed. Airflow 2 has only psycopg 2."""
    import psycopg2.extras
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    def connect_with_psycopg_2(hook):
        conn = hook.get_connection(hook.postgres_conn_id)
        cursors = {"dictcursor": psycopg2.extras.DictCursor, "namedtuplecursor": psycopg2.extras.NamedTupleCursor}
        cursor = cursors.get(conn.extra_dejson.get("cursor"))
        place = {"host": conn.host, "port": conn.port, "dbname": conn.schema}
        return psycopg2.connect(**place, user=conn.login, password=conn.password, cursor_factory=cursor)

    if request.param == "psycopg 2":
        monkeypatch.setattr(PostgresHook, "get_conn", connect_with_psycopg_2)


@pytest.fixture
def load(cian, database, run_at, driver):
    from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

    def load(hours, days=("2026-03-01",), **options):
        options = {"table": "calls", "account_ids": ["111"], "date_from": days[0], "date_to": days[-1], **options}
        return CianToPostgresOperator(task_id="load", postgres_conn_id="warehouse", **options).execute(run_at(hours))

    return load


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, connect):
    """An empty bucket behind the connection `aws_default`."""
    import boto3

    place = {"endpoint_url": s3_server, "region_name": "us-east-1"}
    connect("aws_default", {"conn_type": "aws", "login": "made-up", "password": "made-up-key", "extra": place})
    s3 = boto3.resource("s3", aws_access_key_id="made-up", aws_secret_access_key="made-up-key", **place)
    bucket = s3.create_bucket(Bucket="my-archive-bucket")
    bucket.objects.delete()
    bucket.contents = lambda: {item.key: item.get()["Body"].read() for item in bucket.objects.all()}
    return bucket


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory):
    from cian.clickhouse_server import ClickHouse

    with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture
def clickhouse(clickhouse_server, connect):
    """A new database behind the connection `clickhouse_default`."""
    name = f"cian_{uuid4().hex}"
    clickhouse_server.query(f"CREATE DATABASE {name}")
    clickhouse_server.database = name
    connect("clickhouse_default", clickhouse_server.connection())
    return clickhouse_server
