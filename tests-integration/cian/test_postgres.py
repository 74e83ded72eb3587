import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import psycopg2
import pytest
from airflow.exceptions import AirflowException
from cian.stored import CALL, DAY, HISTORY, MONTH, NOTHING, assert_the_log_adds_up, changes, in_cian, in_table, money

from airflow_provider_cian._compat import AirflowFailException
from airflow_provider_cian.api.pace import INTERVAL_SECONDS
from airflow_provider_cian.cli import main
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import postgres_columns
from quickstart.cian_sandbox import REPORTS, Answer
from quickstart.processes import wait_until


def test_a_month_through_rebilling(cian, database, load, monkeypatch):
    cian.rate_limit = 10
    monkeypatch.setattr("airflow_provider_cian.api.pace.INTERVAL_SECONDS", INTERVAL_SECONDS)

    def entry(kind, cabinet, day, record, new_price=None):
        price = money(record["billingPrice"])
        prices = (None, price) if kind == "added" else (price, new_price)
        return (kind, cabinet, day, str(record["id"]), *prices)

    assert load(0, MONTH, account_ids="all") == NOTHING | {"days": 60, "rows": 480, "first_load": 480}
    assert in_table(database) == in_cian(cian, MONTH, cian.tokens)
    assert cian.count(status=429) == 0
    cian.rate_limit = None
    monkeypatch.setattr("airflow_provider_cian.api.pace.INTERVAL_SECONDS", 0)

    rebilled, removed, *rest = cian.reports("111", MONTH[4])
    emptied = cian.reports("222", MONTH[9])
    cian.set_reports("111", MONTH[4], [*reversed(rest), rebilled | {"billingPrice": 123.45}])
    cian.set_reports("222", MONTH[9], [])
    load(1, MONTH, account_ids="all")
    expected = [
        entry("changed", "111", MONTH[4], rebilled, Decimal("123.45")),
        entry("vanished", "111", MONTH[4], removed),
        *(entry("vanished", "222", MONTH[9], record) for record in emptied),
    ]
    assert in_table(database) == in_cian(cian, MONTH, cian.tokens)
    assert changes(database) == Counter(expected)

    cian.set_reports("111", MONTH[4], [*cian.reports("111", MONTH[4]), removed])
    cian.set_reports("222", MONTH[9], emptied[:1])
    load(2, MONTH[:10], account_ids="all")
    expected += [entry("added", "111", MONTH[4], removed), entry("added", "222", MONTH[9], emptied[0])]
    assert load(2, MONTH[:10], account_ids="all").items() >= NOTHING.items()
    assert in_table(database) == in_cian(cian, MONTH, cian.tokens)
    assert changes(database) == Counter(expected)
    assert_the_log_adds_up(database)
    assert database.query("SELECT count(*) FROM calls_changes AS c WHERE c::text LIKE '%+7000%'") == [(0,)]


def test_repeated_ids_compare_as_multisets(cian, database, load):
    for hours, prices in enumerate([(5, 5, 5, 9), (5, 5.0, 6), (5, 5, 6, 6)]):
        cian.set_reports("111", DAY, [CALL | {"billingPrice": price} for price in prices])
        load(hours)
    day = ("111", DAY, "7")
    assert changes(database) == Counter(
        [("changed", *day, 5, 6), ("vanished", *day, 9, None), ("added", *day, None, 6)]
    )
    assert_the_log_adds_up(database)


def test_records_with_one_id_are_paired_by_their_time(cian, database, load):
    early = CALL | {"date": f"{DAY}T10:00:00", "billingPrice": 100}
    late = CALL | {"date": f"{DAY}T11:00:00", "billingPrice": 200}
    for hours, records in enumerate([[early, late], [late | {"hasClaim": True}]]):
        cian.set_reports("111", DAY, records)
        load(hours)
    day = ("111", DAY, "7")
    assert changes(database) == Counter([("vanished", *day, 100, None), ("changed", *day, 200, 200)])


def test_names_outlive_buildings_and_are_not_changes(cian, database, load):
    load(0)
    cian.names[5001] = "Renamed"
    del cian.names[5002]
    assert load(1, MONTH[:2]) == NOTHING | {"days": 2, "rows": 16, "first_load": 8}
    names = database.query("SELECT DISTINCT newbuilding_id, newbuilding_name FROM calls ORDER BY 1")
    assert names[:2] == [(5001, "Renamed"), (5002, "ЖК «Тихий квартал»")]
    assert len(names) == 3


def test_an_older_snapshot_arriving_late_changes_nothing(cian, database, load):
    load(5)
    newest = in_table(database)
    cian.set_reports("111", DAY, [])
    assert load(4)["stale_days"] == 1
    assert (in_table(database), changes(database)) == (newest, Counter())


def test_two_loads_at_once(cian, database, load):
    database.query(f"ALTER DATABASE {database.name} SET default_transaction_isolation = 'repeatable read'")
    for cian.revision in (0, 3):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda hours: load(cian.revision + hours, MONTH), (0, 1)))
        assert in_table(database) == in_cian(cian, MONTH)
        assert_the_log_adds_up(database)
    assert database.query("SELECT count(*) FROM calls_changes WHERE kind = 'first_load'") == [(240,)]


LOAD_IN_A_PROCESS = f"""
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
CianToPostgresOperator(task_id="load", postgres_conn_id="warehouse", table="calls", account_ids=["111"],
                       date_from="{DAY}", date_to="{DAY}").execute({{"run_id": "killed"}})
"""


def test_a_kill_in_mid_load_leaves_the_old_day(cian, database, load):
    load(0)
    before = in_table(database)
    cian.set_reports("111", DAY, [CALL])
    # The load stops here, after it has logged its changes and deleted the old records.
    database.query("""
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
        CREATE TRIGGER hold AFTER INSERT ON calls EXECUTE FUNCTION hold()""")
    with closing(psycopg2.connect(database.url)) as holder:
        holder.cursor().execute("SELECT pg_advisory_lock(1)")
        process = subprocess.Popen([sys.executable, "-c", LOAD_IN_A_PROCESS])
        try:
            waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            wait_until(lambda: database.query(waiting), "the load to reach its insert", 90)
        finally:
            process.kill()
            process.wait()
    assert (in_table(database), changes(database)) == (before, Counter())
    assert load(1) == NOTHING | {"days": 1, "rows": 1, "added": 1, "vanished": 8}
    assert in_table(database) == in_cian(cian, [DAY])


def test_a_failure_in_the_last_step_leaves_the_old_day(cian, database, load):
    load(0)
    before = in_table(database)
    cian.set_reports("111", DAY, cian.reports("111", DAY)[1:])
    database.query("ALTER TABLE calls_ledger ADD CONSTRAINT picky CHECK (row_count <> 7)")
    with pytest.raises(AirflowException, match="picky"):
        load(1)
    assert (in_table(database), changes(database)) == (before, Counter())


def test_a_refused_row_is_not_quoted_and_the_retry_resumes(cian, database, load):
    load(0, MONTH[5:6])
    database.query(f"ALTER TABLE calls ADD CONSTRAINT picky CHECK (date <> '{DAY}')")
    with pytest.raises(AirflowException, match=f"1 of 3 .*\n- .*cabinet '111': .*picky.*\n  on {DAY}$") as caught:
        load(1, MONTH[:3])
    assert "7000" not in str(caught.value)
    database.query("ALTER TABLE calls DROP CONSTRAINT picky")
    cian.requests.clear()
    assert load(1, MONTH[:3])["first_load"] == 24
    assert cian.count(path=REPORTS) == 1


def test_labels(cian, connect, database, load):
    connect("bare.one", cian.connection("222") | {"login": None})
    connect("other", cian.connection("222") | {"login": "111"})
    load(0)
    with pytest.raises(AirflowException, match=r"loaded from connection 'cian_default'.*Login"):
        load(1, MONTH[:2], cian_conn_id="other", account_ids=None)
    load(0, cian_conn_id="bare.one", account_ids=None)
    stored = database.query("SELECT DISTINCT account_id, date::text FROM calls ORDER BY 1")
    assert stored == [("111", DAY), ("bare.one", DAY)]


@pytest.mark.parametrize("cursor", ["", "?cursor=dictcursor", "?cursor=namedtuplecursor"])
def test_awkward_names_and_text_stay_text(cian, connect, database, load, cursor):
    connect("warehouse", database.url.replace("postgresql://", "postgres://") + cursor)
    text = '=1,"a"\r\n\\.\r\n%s'
    cian.set_reports("111", DAY, [CALL | {"actionType": text, "searcherPhone": ""}])
    database.query('CREATE SCHEMA "My Sales"')
    assert load(0, table='My Sales.Звонки"; %s {x}')["first_load"] == 1
    stored = database.query('SELECT action_type, searcher_phone, billing_price FROM "My Sales"."Звонки""; %s {x}"')
    assert stored == [(text, "", None)]
    with pytest.raises(AirflowException, match="up to 53 bytes"):
        load(0, table="x" * 54)


def test_a_plain_copy_loads_our_csv(cian, database, run_at, tmp_path):
    cian.set_reports("111", DAY, [*cian.reports("111", DAY), CALL])
    options = {"date": DAY, "account_id": "111", "output_format": "csv", "add_account_id": True}
    result = CianBuilderReportsOperator(task_id="t", base_dir=tmp_path, **options).execute(run_at(0))
    database.query(f"CREATE TABLE calls ({postgres_columns(add_account_id=True)})")
    with Path(result["path"]).open("rb") as file:
        database.connection.cursor().copy_expert("COPY calls FROM STDIN CSV HEADER", file)
    assert in_table(database) == in_cian(cian, [DAY])


def test_a_lost_connection_stops_the_requests_and_the_retry_finishes(cian, database, load, monkeypatch):
    def cut_off(target, authorization, answer=cian.answer):
        if MONTH[5] in target:
            database.query("""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()""")
        return answer(target, authorization)

    with monkeypatch.context() as patch:
        patch.setattr(cian, "answer", cut_off)
        with pytest.raises(AirflowException, match="connection to PostgreSQL was lost") as caught:
            load(0, MONTH)
    assert not isinstance(caught.value, AirflowFailException)
    assert cian.count(path=REPORTS) < len(MONTH)
    load(0, MONTH)
    assert in_table(database) == in_cian(cian, MONTH)


@pytest.mark.parametrize("loss", ["a restored backup", f"TRUNCATE {HISTORY}", f"DROP TABLE {HISTORY} CASCADE"])
def test_a_retry_loads_again_what_the_database_lost(cian, database, load, loss):
    load(0, MONTH[:3])
    restore = f"TRUNCATE {HISTORY}"
    for table in HISTORY.split(", "):
        database.query(f"CREATE TABLE saved_{table} AS TABLE {table}")
        restore += f"; INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE saved_{table}"
    cian.revision = 20
    cian.fail(Answer.error(400, "Bad day"), key=MONTH[2])
    with pytest.raises(AirflowException, match="1 of 3"):
        load(1, MONTH[:3])
    database.query(restore if loss == "a restored backup" else loss)
    load(1, MONTH[:3])
    assert in_table(database) == in_cian(cian, MONTH[:3])
    assert_the_log_adds_up(database)


@pytest.mark.parametrize("table", [" public . calls\n", '"public"."calls"', "cian_day"])
def test_spellings_of_a_table(database, load, table):
    load(0, table=table)
    assert database.query(f"SELECT count(*) FROM {table}") == [(8,)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            "DROP VIEW calls_spend, calls_repeats; ALTER TABLE calls ALTER billing_price TYPE integer",
            "needs these columns: billing_price numeric",
        ),
        ("ALTER TABLE calls ALTER tariff_price TYPE numeric(9)", "needs these columns: tariff_price numeric"),
        ("DROP TABLE calls CASCADE", '"calls" is missing'),
        ("DROP TABLE calls_changes CASCADE", '"calls_changes" is missing'),
        ("TRUNCATE calls", "by hand"),
        ("TRUNCATE calls_ledger", "by hand"),
        ("INSERT INTO calls SELECT * FROM calls LIMIT 1", "by hand"),
    ],
)
def test_tables_that_would_give_wrong_sums_are_refused(database, load, change, cause):
    load(0)
    database.query(change)
    with pytest.raises(AirflowFailException, match=cause):
        load(1)


@pytest.mark.parametrize("change", ["a Login", "a Login and a token", "into Extra", "another connection"])
def test_a_new_label_does_not_double_a_cabinet(cian, connect, database, load, change):
    connect("cian_default", cian.connection("111") | {"login": None})
    load(0, account_ids=None)
    if change == "a Login and a token":
        cian.tokens["111"] += "-new"
    conn_id = "other" if change == "another connection" else "cian_default"
    connect(conn_id, cian.connection(None if change == "into Extra" else "111"))
    options = {"cian_conn_id": conn_id, "account_ids": ["111"] if change == "into Extra" else None}
    with pytest.raises(AirflowFailException, match="airflow-cian rename-cabinet cian_default 111 --table calls"):
        load(1, MONTH[:2], **options)
    assert main(["rename-cabinet", "cian_default", "111", "--table=calls", "--postgres-conn-id=warehouse"]) == 0
    load(1, MONTH[:2], **options)
    assert (in_table(database), changes(database)) == (in_cian(cian, MONTH[:2]), {})


def test_a_token_may_move_and_then_be_replaced(cian, connect, database, load):
    connect("old", cian.connection("111"))
    load(0, cian_conn_id="old", account_ids=None)
    load(1)
    cian.tokens["111"] += "-new"
    connect("cian_default", cian.connection())
    assert load(2, account_ids="all") == NOTHING | {"days": 2, "rows": 16, "first_load": 8}
    assert in_table(database) == in_cian(cian, [DAY], cian.tokens)


def test_a_run_dated_in_the_future_does_not_freeze_its_days(cian, database, load):
    load(24 * 365 * 50)
    cian.set_reports("111", DAY, [CALL])
    assert load(24 * 365 * 40)["stale_days"] == 0
    assert in_table(database) == in_cian(cian, [DAY])


def test_login_and_an_entry_of_extra_are_two_owners(cian, connect, database, load):
    load(0)
    connect("cian_default", cian.connection() | cian.connection("222") | {"login": "111"})
    with pytest.raises(AirflowFailException, match="with another token in its Extra"):
        load(1, account_ids=None)
    assert in_table(database) == in_cian(cian, [DAY])
