"""Tables and files written by the code of format 1 open whole."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from airflow.exceptions import AirflowException
from cian.format_1 import run_under_format_1
from cian.stored import DAY, MONTH, NOTHING, assert_the_log_adds_up, in_cian, in_table
from faults.trial import run_forked

import airflow_provider_cian
from airflow_provider_cian._compat import AirflowFailException
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

OLD_LOG = "SELECT change_id, snapshot_ts, kind, id, newbuilding_id, old_price, new_price FROM calls_changes"


@pytest.fixture(scope="module")
def format_1(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    url = postgres.create_database("cian_format_1").replace("postgresql:", "postgres:")
    run_under_format_1("write_format_1.py", folder / "files", AIRFLOW_CONN_WAREHOUSE=url)
    return SimpleNamespace(database="cian_format_1", files=folder / "files")


@pytest.fixture
def database_template(format_1):
    return format_1.database


def test_two_loads_at_once_upgrade_the_tables(cian, database, load):
    database.query("CREATE PUBLICATION everything FOR ALL TABLES")
    records, log = in_table(database), database.query(OLD_LOG)
    with ThreadPoolExecutor() as pool:
        counts = list(pool.map(lambda _: load(0, MONTH[1:3]), range(2)))
    assert counts == [NOTHING | {"days": 2, "rows": 16}] * 2
    assert in_table(database) == records
    assert set(log) < set(database.query(OLD_LOG))
    assert_the_log_adds_up(database)
    names = database.query("SELECT DISTINCT newbuilding_id, newbuilding_name FROM calls")
    assert sorted(names) == sorted(cian.names.items())
    assert database.query("SELECT count(*) FROM calls_changes WHERE loaded_at <> snapshot_ts") == [(0,)]
    assert set(database.query("SELECT * FROM calls_as_of(now())")) == set(database.query("TABLE calls_spend"))


def test_days_stored_before_they_ended_are_fetched_again(cian, database, run_at):
    options = {"postgres_conn_id": "warehouse", "table": "calls", "account_ids": "111", "lookback_days": 1}
    context = run_at(0) | {"logical_date": datetime(2026, 3, 7, tzinfo=timezone.utc)}
    assert CianToPostgresOperator(task_id="load", **options).execute(context)["days"] == 3
    assert in_table(database) == in_cian(cian, MONTH[:6])


def test_a_price_edited_before_the_upgrade_is_refused(database, load):
    database.query("UPDATE calls SET billing_price = 1 WHERE id = (SELECT min(id) FROM calls WHERE date = %s)", DAY)
    with pytest.raises(AirflowFailException, match="by hand"):
        load(0)


def test_a_role_without_the_rights_is_shown_the_sql(connect, database, load, postgres):
    role = f"loader_{database.name}"
    database.query(f"""
        CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}';
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}""")
    connect("warehouse", database.url.replace("postgresql://postgres:", f"postgres://{role}:"))
    with pytest.raises(AirflowFailException, match="Ask their owner") as caught:
        load(0)
    database.query(str(caught.value).partition("\n\n")[2])
    assert load(0, MONTH[:4]) == NOTHING | {"days": 4, "rows": 32, "added": 5}


def test_an_upgrade_that_fails_changes_nothing(database, load):
    database.query("ALTER TABLE calls_changes ADD CONSTRAINT picky CHECK (kind <> 'changed') NOT VALID")
    ledger = database.query("TABLE calls_ledger")
    with pytest.raises(Exception, match="picky"):
        load(0)
    assert database.query("TABLE calls_ledger") == ledger


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_task_that_is_killed_during_the_upgrade_loses_nothing(database, load):
    """The kill comes a few function calls later each time, until the upgrade is through."""
    records, log = in_table(database), database.query(OLD_LOG)
    ledger = database.query("TABLE calls_ledger")
    for call in itertools.count(1, 5):
        assert run_forked(lambda: load(0, MONTH[1:3]), watch=airflow_provider_cian, kill_at=call).state == "killed"
        assert in_table(database) == records
        if database.query("SELECT obj_description('calls_ledger'::regclass)") != [(None,)]:
            break
        assert (database.query("TABLE calls_ledger"), database.query(OLD_LOG)) == (ledger, log)
    assert load(0, MONTH[1:3]) == NOTHING | {"days": 2, "rows": 16}
    assert_the_log_adds_up(database)


def test_a_later_format_is_refused(database, load):
    database.query("COMMENT ON TABLE calls_ledger IS 'airflow-provider-cian format 3'")
    with pytest.raises(AirflowFailException, match="Upgrade airflow-provider-cian"):
        load(0)


@pytest.mark.parametrize("output_format", ["json", "csv", "parquet"])
def test_files_keep_their_owner_and_their_columns(cian, connect, format_1, tmp_path, output_format):
    def collect(**options):
        options |= {"date": DAY, "account_id": "111", "base_dir": tmp_path, "output_format": output_format}
        return CianBuilderReportsOperator(task_id="t", **options).execute({"run_id": "run_0"})

    shutil.copytree(format_1.files, tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"111/run_0/{DAY}.{output_format}"
    old = path.read_bytes()
    connect("other", cian.connection())
    for options, cause in (({"cian_conn_id": "other"}, "another cabinet"), ({"add_account_id": True}, "other columns")):
        with pytest.raises(AirflowException, match=cause):
            collect(**options)
    assert collect()["path"] == str(path)
    assert path.read_bytes() == old
