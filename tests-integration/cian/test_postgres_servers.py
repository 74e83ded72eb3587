"""Locks, poolers, replication and settings that are not ours."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest
from airflow.exceptions import AirflowException
from cian.pgbouncer import pgbouncer
from cian.stored import DAY, MONTH, NOTHING, assert_the_log_adds_up, in_cian, in_table

from airflow_provider_cian.destinations.postgres import session
from quickstart.processes import wait_until

pytestmark = pytest.mark.parametrize("driver", ["psycopg 3", "psycopg 2"], indirect=True)

WAITING = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def other_session(database):
    with closing(psycopg2.connect(database.url)) as connection:
        yield connection.cursor()


def rebill_and_check(cian, database, load):
    cian.revision = 20
    cian.set_reports("111", DAY, cian.reports("111", DAY)[1:])
    assert load(1, MONTH[:8])["vanished"] == 1
    assert in_table(database) == in_cian(cian, MONTH[:8])
    assert_the_log_adds_up(database)


def test_a_held_lock_is_waited_for_once(cian, database, load, other_session, monkeypatch):
    load(0, MONTH[:8], account_ids="all")
    monkeypatch.setattr(session, "LOCK_WAIT_SECONDS", 0.1)
    other_session.execute("SELECT FROM calls FOR UPDATE")
    timeouts = []
    sqlstate_of = session.sqlstate_of
    monkeypatch.setattr(session, "sqlstate_of", lambda error: timeouts.append(error) or sqlstate_of(error))
    for cabinet in cian.tokens:
        for day in MONTH[:8]:
            cian.set_reports(cabinet, day, cian.reports(cabinet, day)[1:])
    with pytest.raises(AirflowException, match=r"^Gave up after waiting 0.1 s for a lock on \"calls\""):
        load(1, MONTH[:8], account_ids="all")
    assert len(timeouts) == 1


@pytest.mark.parametrize(
    "lock", ["LOCK calls", "SELECT pg_advisory_lock(hashtext('airflow-provider-cian'), hashtext('calls'))"]
)
def test_a_tasks_timeout_interrupts_the_wait(database, load, other_session, lock):
    class TaskTimeout(BaseException):
        pass

    def time_out(*_):
        raise TaskTimeout

    def signal_once_it_waits():
        wait_until(lambda: database.query(WAITING), "the load to wait", 30, 0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    load(0)
    other_session.execute(lock)
    usual = signal.signal(signal.SIGUSR1, time_out)
    threading.Thread(target=signal_once_it_waits).start()
    with pytest.raises(TaskTimeout) as caught:
        load(1)
    signal.signal(signal.SIGUSR1, usual)
    assert caught.value.__context__ is None  # It came during the wait, not after the wait had failed.
    assert database.query(WAITING) == []


def test_behind_pgbouncer(cian, connect, database, load, postgres, require_program, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + os.pathsep + "/usr/sbin")
    with pgbouncer(require_program("pgbouncer"), postgres) as port:
        url = database.url.replace(f":{postgres.port}/", f":{port}/")
        connect("warehouse", url.replace("postgresql://", "postgres://"))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda table: load(0, MONTH[:8], table=table), ("calls", "other")))
        rebill_and_check(cian, database, load)
        with closing(psycopg2.connect(url)) as pooled, pooled.cursor() as cursor:
            cursor.execute("SELECT count(*), current_setting('enable_nestloop') FROM pg_prepared_statements")
            assert cursor.fetchall() == [(0, "on")]


def test_in_a_publication(cian, database, load):
    database.query("CREATE PUBLICATION everything FOR ALL TABLES")
    load(0, MONTH[:8])
    rebill_and_check(cian, database, load)


def test_under_other_settings(cian, database, load):
    load(0, MONTH[:4])
    for setting in (
        "DateStyle = 'German'",
        "TimeZone = 'Asia/Tokyo'",
        "client_encoding = 'LATIN1'",
        "default_transaction_isolation = 'serializable'",
        "standard_conforming_strings = off",
        "transform_null_equals = on",
        "array_nulls = off",
        "quote_all_identifiers = on",
        "enable_hashjoin = off",
        "lock_timeout = 1",
    ):
        database.query(f"ALTER ROLE CURRENT_USER IN DATABASE {database.name} SET {setting}")
    assert load(0, MONTH[:8]) == NOTHING | {"days": 8, "rows": 64, "first_load": 32}
    rebill_and_check(cian, database, load)
    assert dict(database.query("SELECT DISTINCT newbuilding_id, newbuilding_name FROM calls")) == cian.names
