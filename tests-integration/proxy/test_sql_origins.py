"""The SQL origin and its preset, on PostgreSQL and SQLite."""

import os
import secrets
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import psycopg2
import pytest
from model.shorthand import ago, collect, day, follow, synthesize

from dagrun_proxy.errors import CollectionError
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, PartitionRange, Subscription
from dagrun_proxy.origins.sql import AwesomeExecutionOrigin, SqlOrigin
from dagrun_proxy.testing import check_origin

TABLE = '"Run ""Log""; 100% --"'
OPTIONS = {
    "table": {"name": 'Run "Log"; 100% --'},
    "columns": {
        "job_id": {"name": "select"},
        "logical_date": {"name": "Дата", "timezone": "UTC", "format": "%d.%m.%Y"},
        "offset": {"name": "finished :at", "timezone": "Asia/Tokyo"},
        "state": {"name": "State (x)", "success_values": [0], "failure_values": [8, 12]},
        "metadata": {"name": "offset", "mode": "json_string"},
    },
}
JOB = "it's; -- 100%"


@pytest.fixture
def on_postgres(postgres, newest, monkeypatch):
    url = postgres.create_database(f"history_{secrets.token_hex(4)}")
    monkeypatch.setenv("AIRFLOW_CONN_HISTORY", url)
    with closing(psycopg2.connect(url)) as database:
        database.autocommit = True
        yield lambda sql, *values: database.cursor().execute(
            sql.replace("%", "%%").replace("?", "%s") if values else sql, values or None
        )


@pytest.fixture
def on_sqlite(tmp_path, newest, connect):
    connect("history", {"conn_type": "sqlite", "host": str(tmp_path / "history.db")})
    with closing(sqlite3.connect(tmp_path / "history.db", isolation_level=None)) as database:
        yield lambda sql, *values: database.execute(sql, values)


@pytest.fixture(params=["on_postgres", "on_sqlite"])
def execute(request):
    execute = request.getfixturevalue(request.param)
    execute(
        f'CREATE TABLE {TABLE} ("select" text, "Дата" text, "finished :at" timestamp, "State (x)" int, "offset" text)'
    )
    return execute


def record(execute, number, finished, code=0, job=JOB):
    wall_clock = finished and f"{finished.astimezone(ZoneInfo('Asia/Tokyo')):%Y-%m-%d %H:%M:%S.%f}"
    execute(f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?, ?)", job, f"{day(number):%d.%m.%Y}", wall_clock, code, '{"n": 1}')


def collect_table(options=OPTIONS, start=None, end=None, **more):
    subscription = follow(JOB, origin_options=options, **more)
    return collect(subscription, origin="sqlalchemy", conn_id="history", page_size=3, start=start, end=end)


def test_ties_naive_times_and_awkward_names(execute, newest):
    start, end, tick = ago(hours=3), ago(hours=2), timedelta(microseconds=1)
    for number in range(1, 11):
        record(execute, number, start)
    for number, finished in [(11, end - tick), (12, end), (13, start - tick)]:
        record(execute, number, finished)
    record(execute, 14, start, job="another")
    record(execute, 15, start, code=8)

    collect_table(start=start, end=end)

    assert set(newest.states()) == set(range(1, 12))
    conf = newest.runs()[day(1)]["conf"]
    assert (conf["source_observed_at"], conf["event_metadata"]) == (start.isoformat(), {"n": 1})
    origin = SqlOrigin("history")
    assert len(check_origin(origin, [follow(JOB, origin_options=OPTIONS)], ObservationWindow(start, end))) == 11
    origin.close()


def test_a_revoked_row_is_noticed_for_seven_days_and_a_reopened_one_always(execute, newest):
    for number, age in enumerate([6, 30, 31, 5], 1):
        record(execute, number, ago(days=age))
    collect_table(start=ago(days=40))
    execute(f"""UPDATE {TABLE} SET "State (x)" = 8 WHERE "Дата" IN ('01.03.2026', '02.03.2026')""")
    execute(f"""UPDATE {TABLE} SET "State (x)" = NULL, "finished :at" = NULL WHERE "Дата" = '03.03.2026'""")
    record(execute, 4, ago(minutes=1), code=12)  # a failed rerun of a partition that also has a success

    collect_table()

    assert set(newest.states()) == {2, 4}


def test_failures_are_mirrored_and_never_synthesised(execute, newest):
    record(execute, 1, ago(minutes=9))
    record(execute, 2, ago(days=90), code=8)
    record(execute, 4, ago(minutes=5))

    collect_table(mirror_failures=True, **synthesize())

    assert newest.states() == {1: "queued", 2: "failed", 3: "queued", 4: "queued"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offset": {"name": "finished :at"}}, "'finished :at' holds .* no time zone; give it a 'timezone'"),
        ({"logical_date": {"name": "Дата", "timezone": "UTC"}}, "'Дата' holds '01.03.2026', which is not ISO 8601"),
        ({"run_id": {"name": "No Such"}}, "No Such"),
    ],
)
def test_a_wrong_column_is_named(execute, change, message):
    record(execute, 1, ago(minutes=5))
    with pytest.raises(CollectionError, match=message):
        collect_table(OPTIONS | {"columns": OPTIONS["columns"] | change})


def test_a_bad_row_blocks_no_other(execute, newest):
    record(execute, 1, ago(minutes=5))
    record(execute, 2, ago(minutes=5))
    execute(f"""UPDATE {TABLE} SET "offset" = 'not json' WHERE "Дата" = '01.03.2026'""")

    with pytest.raises(CollectionError, match="'offset' does not hold a JSON object"):
        collect_table()

    assert set(newest.states()) == {2}


@pytest.mark.parametrize(
    ("kind", "spell", "pattern"),
    [
        ("bigint", lambda moment: int(moment.timestamp()), "%s"),
        ("bigint", lambda moment: int(f"{moment:%Y%m%d%H%M%S}"), "%Y%m%d%H%M%S"),
        ("text", lambda moment: f"{moment:%m/%d/%Y %I:%M %p}", "%m/%d/%Y %I:%M %p"),
        ("text", lambda moment: moment.astimezone(ZoneInfo("Pacific/Kiritimati")).isoformat(), None),
    ],
    ids=["epoch", "digits", "unsortable", "offset"],
)
def test_completion_times_in_other_spellings(execute, newest, kind, spell, pattern):
    execute(f"CREATE TABLE log (job int, day date, done {kind})")
    for number, finished in [(1, ago(minutes=30)), (2, ago(hours=2))]:
        execute("INSERT INTO log VALUES (7, ?, ?)", f"{day(number):%Y-%m-%d}", spell(finished))
    offset = {"name": "done", "timezone": "UTC", "format": pattern}
    columns = {"job_id": "job", "logical_date": {"name": "day", "timezone": "UTC"}, "offset": offset}

    collect(follow(7, origin_options={"table": "log", "columns": columns}), origin="sqlalchemy", conn_id="history")

    assert set(newest.states()) == {1}


def test_the_awesome_execution_preset(on_postgres, newest):
    on_postgres("""
        CREATE TABLE awesome_execution (
            external_job_id text, source_run_id text, logical_date timestamptz, data_interval_start timestamptz,
            data_interval_end timestamptz, completed_at timestamptz, status text, metadata jsonb,
            PRIMARY KEY (external_job_id, source_run_id))""")
    tied = ago(minutes=5)
    for number in range(1, 9):
        row = f"r{number}", day(number + 1), day(number), day(number + 1), tied, "SUCCESS" if number < 8 else "FAILED"
        on_postgres("""INSERT INTO awesome_execution VALUES ('orders', ?, ?, ?, ?, ?, ?, '{"rows": 5}')""", *row)
    settings = {"origin": "awesome_execution", "conn_id": "history", "page_size": 2}

    assert collect(**settings)["created"] == 7
    conf = newest.runs()[day(1)]["conf"]
    assert (conf["origin"], conf["source_run_id"], conf["event_metadata"]) == ("awesome_execution", "r1", {"rows": 5})
    origin = AwesomeExecutionOrigin("history")
    assert len(check_origin(origin, [follow()], ObservationWindow(ago(hours=1), ago(hours=0)))) == 7
    origin.close()

    on_postgres("UPDATE awesome_execution SET status = 'RUNNING', completed_at = NULL WHERE source_run_id = 'r1'")
    assert collect(**settings)["withdrawn"] == 1


def test_without_a_state_column_a_row_with_no_completion_time_releases_nothing(execute, newest):
    for number, finished in [(1, ago(minutes=9)), (2, None), (3, ago(minutes=5))]:
        record(execute, number, finished)

    collect_table(OPTIONS | {"columns": OPTIONS["columns"] | {"state": None}}, **synthesize())

    assert set(newest.states()) == {1, 3}


def history(execute, rows, zone="UTC"):
    """Make a table of (date, start, end, completion time, state) without time zones, and return its options."""
    execute("CREATE TABLE log (job text, day timestamp, since timestamp, till timestamp, done timestamp, state text)")
    for *moments, state in rows:
        spelt = [moment and f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for moment in moments]
        execute("INSERT INTO log VALUES ('orders', ?, ?, ?, ?, ?)", *spelt, state)
    times = {"logical_date": "day", "data_interval_start": "since", "data_interval_end": "till", "offset": "done"}
    columns = {role: {"name": name, "timezone": zone} for role, name in times.items()}
    state = {"name": "state", "success_values": ["OK"], "failure_values": ["BAD"]}
    return {"table": "log", "columns": {"job_id": "job", "state": state, **columns}}


@pytest.mark.parametrize(("partition_by", "partition"), [("data_interval_start", 1), ("data_interval_end", 31)])
def test_a_rerun_with_a_later_interval_is_found_under_its_own_date(execute, partition_by, partition):
    options = history(execute, [(day(1), day(80), day(110), ago(days=9), "OK")])
    subscription = Subscription("a", "orders", origin_options=options, partition_by=partition_by)

    with closing(SqlOrigin("history")) as origin:
        [run] = origin.fetch_partitions([PartitionRange(subscription, day(partition), day(partition))], 10)

    assert subscription.partition_of(run) == day(partition)


@pytest.mark.parametrize(("other", "released"), [("OK", True), ("BAD", False), ("RUNNING", False)])
def test_a_date_in_the_repeated_hour_needs_every_row_to_succeed(execute, newest, caplog, other, released):
    first, second, later = (datetime(2025, 10, 26, hour, 30, tzinfo=UTC) for hour in range(3))
    rows = [(first, ago(days=30), other), (second, ago(minutes=5), "OK")]
    rows += [(later, ago(days=30), "BAD"), (later, ago(minutes=5), "OK")]  # an ordinary retry
    options = history(execute, [(date, None, None, done, state) for date, done, state in rows], "Europe/Berlin")

    collect(follow(origin_options=options), origin="sqlalchemy", conn_id="history")

    assert set(newest.runs()) == ({first, later} if released else {later})
    assert ("an hour that occurs twice" in caplog.text) is not released


def read_with(monkeypatch, query, options):
    """Read the past hour, with this query added to the connection's URI."""
    monkeypatch.setenv("AIRFLOW_CONN_HISTORY", f"{os.environ['AIRFLOW_CONN_HISTORY']}?{query}")
    subscription = Subscription("a", "orders", origin_options=options)
    with closing(SqlOrigin("history")) as origin:
        return list(origin.fetch_changes(FetchRunsRequest((subscription,), ObservationWindow(ago(hours=1), None), 9)))


def test_a_connection_that_requires_tls_does_not_connect_in_clear(on_postgres, monkeypatch):
    options = history(on_postgres, [(day(1), None, None, ago(minutes=5), "OK")])

    [problem] = read_with(monkeypatch, "sslmode=require", options)

    assert "SSL was required" in problem.reason


@pytest.mark.parametrize(
    ("query", "timeout"), [("cursor=dictcursor", "5min"), ("options=-c%20statement_timeout%3D7s", "7s")]
)
def test_statements_have_a_timeout_that_the_connection_may_set(on_postgres, monkeypatch, query, timeout):
    options = history(on_postgres, [(day(1), None, None, ago(minutes=5), "OK")])
    on_postgres("CREATE VIEW timed AS SELECT *, current_setting('statement_timeout') AS timeout FROM log")

    [run] = read_with(monkeypatch, query, {"table": "timed", "columns": options["columns"] | {"run_id": "timeout"}})

    assert run.source_run_id == timeout
