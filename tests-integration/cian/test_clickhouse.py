"""The real hook and driver, on ClickHouse's engine. Every sum is read as a user would read it, with no FINAL."""

import itertools
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from decimal import Decimal
from types import SimpleNamespace

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.schema import field_names
from airflow_provider_cian.transfers.cian_to_clickhouse import CianToClickHouseOperator
from quickstart.cian_sandbox import NEWBUILDING, REPORTS, Answer

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


@pytest.fixture
def load(cian, clickhouse, run_at):
    def load(hours, days=DAYS[:1], context=None, **options):
        options = {"table": "calls", "account_ids": ["111"], "date_from": days[0], "date_to": days[-1], **options}
        return CianToClickHouseOperator(task_id="load", **options).execute(run_at(hours) | (context or {}))

    return load


@pytest.fixture
def spend(clickhouse):
    return lambda: clickhouse.query("SELECT sum(billing_price) FROM calls")[0][0] or 0


def billed(cian, days=DAYS[:1], cabinet="111"):
    return sum(Decimal(str(record["billingPrice"] or 0)) for day in days for record in cian.reports(cabinet, day))


def call(record_id, price, **fields):
    return {"id": record_id, "date": f"{DAYS[0]}T10:00:00", "billingPrice": price, **fields}


def set_price(cian, price):
    for day in DAYS:
        cian.set_reports("111", day, [call(1, price), call(1, price)])


def advised_statement(error):
    return re.search(r"ALTER TABLE .*?;", str(error))[0]


def test_the_view_holds_the_records(cian, clickhouse, load):
    odd = {"builderSipUri": 'it\'s\0 \\ "$x" {a}\n', "hasClaim": False, "newbuildingId": 5001, "callDuration": 2**62}
    cian.set_reports("111", DAYS[0], [call(2**63, 0.1, **odd), call("b", 0.2), call("c", None, newbuildingId=7)])
    assert load(0, account_ids="all") == {"days": 2, "rows": 11, "stale_days": 0}
    assert [column[0] for column in clickhouse.query("DESCRIBE calls")] == field_names(add_account_id=True)
    assert clickhouse.query(
        "SELECT id, newbuilding_name, builder_sip_uri, has_claim, call_duration, billing_price, is_targeted "
        "FROM calls WHERE account_id = '111' ORDER BY id"
    ) == [
        (str(2**63), cian.names[5001], odd["builderSipUri"], False, 2**62, Decimal("0.1"), True),
        ("b", None, None, None, None, Decimal("0.2"), True),
        ("c", "Неизвестно", None, None, None, None, False),
    ]
    assert clickhouse.query("SELECT DISTINCT date, datetime FROM calls WHERE account_id = '111'") == [
        (DAYS[0], f"{DAYS[0]} 10:00:00")
    ]
    assert clickhouse.query("SELECT account_id, sum(billing_price) FROM calls GROUP BY 1 ORDER BY 1") == [
        ("111", Decimal("0.3")),
        ("222", billed(cian, cabinet="222")),
    ]


def test_rebilling_an_older_snapshot_and_an_emptied_day(cian, clickhouse, load, spend):
    set_price(cian, 100)
    load(0, DAYS)
    set_price(cian, 70)
    cian.set_reports("111", DAYS[1], [])
    load(2, DAYS)
    assert spend() == 280
    set_price(cian, 100)
    assert load(1, DAYS)["stale_days"] == 3
    assert spend() == 280
    clickhouse.query("OPTIMIZE TABLE calls_days FINAL")
    assert spend() == 280


def test_the_sum_is_right_before_every_statement(cian, clickhouse, load, spend, monkeypatch):
    """A reader can come, and a task can be killed, at any of these moments."""
    set_price(cian, 100)
    load(0, DAYS)
    set_price(cian, 1)
    seen = []
    monkeypatch.setattr(clickhouse, "before_statement", lambda request: seen.append(spend()))
    load(1, DAYS)
    assert [total for total, _ in itertools.groupby([*seen, spend()])] == [600, 402, 204, 6]


def test_an_older_load_that_writes_last_loses(cian, clickhouse, load, spend, monkeypatch):
    older_is_writing, newer_is_done = threading.Event(), threading.Event()

    def hold_the_older_day(request):
        if b'"billing_price":[100' in request:
            older_is_writing.set()
            assert newer_is_done.wait(60)

    monkeypatch.setattr(clickhouse, "before_statement", hold_the_older_day)
    set_price(cian, 100)
    with ThreadPoolExecutor() as threads:
        older = threads.submit(load, 0)
        assert older_is_writing.wait(60)
        set_price(cian, 70)
        load(1)
        newer_is_done.set()
        older.result()
    assert spend() == 140


def test_three_first_loads_at_once(cian, load, spend):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda hours: load(hours, DAYS), range(3)))
    assert spend() == billed(cian, DAYS)


@pytest.mark.full
def test_a_killed_load_leaves_whole_days(cian, clickhouse, load, spend, monkeypatch):
    set_price(cian, 100)
    load(0, DAYS)
    set_price(cian, 1)
    options = {"table": "calls", "account_ids": ["111"], "date_from": DAYS[0], "date_to": DAYS[-1]}
    script = (
        "from airflow_provider_cian.transfers.cian_to_clickhouse import CianToClickHouseOperator as Load\n"
        f"Load(task_id='load', **{options!r}).execute({{'run_id': 'killed'}})"
    )
    days_written = itertools.count(1)

    def kill_at_the_second_day(request):
        if b'"billing_price":[' in request and next(days_written) == 2:
            process.kill()
            raise ConnectionError

    monkeypatch.setattr(clickhouse, "before_statement", kill_at_the_second_day)
    process = subprocess.Popen([sys.executable, "-c", script])
    assert process.wait(120) == -9
    assert spend() == 402


def test_a_lost_server_stops_the_task(cian, clickhouse, load, monkeypatch):
    def drop_every_day(request):
        if b'"billing_price":[' in request:
            raise ConnectionError

    monkeypatch.setattr(clickhouse, "before_statement", drop_every_day)
    with pytest.raises(AirflowException, match="connection to ClickHouse was lost"):
        load(0, ["2026-01-01", "2026-03-01"])
    assert cian.count(path=REPORTS) < 12


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([], "6 would vanish and 0 would lose their price, which would take 600.00 roubles"),
        ([call(1, None), call(1, None)], "6 would lose their price, .* 600.00 roubles .* 'billingPrice'"),
    ],
)
def test_a_mass_change_needs_permission(cian, load, spend, answer, message):
    set_price(cian, 100)
    load(0, DAYS)
    for day in DAYS:
        cian.set_reports("111", day, answer)
    with pytest.raises(AirflowException, match=message):
        load(1, DAYS, allow_mass_change="False")
    assert spend() == 600
    load(2, DAYS, allow_mass_change=["111"])
    assert spend() == 0


def test_an_empty_night_is_refused_one_quiet_day_at_a_time(cian, load, spend):
    set_price(cian, 10)
    load(0, DAYS)
    cian.set_reports("111", DAYS[0], [])
    load(1, DAYS[:1])
    assert spend() == 40

    set_price(cian, 10)
    load(2, DAYS)
    set_price(cian, 0)
    with pytest.raises(AirflowException, match="bills nothing on its newest"):
        load(3, DAYS[:1])
    assert spend() == 60


def test_a_rotated_token_loads_and_another_cabinets_does_not(cian, connect, load, spend):
    connect("cian_default", cian.connection("111"))
    load(0, account_ids=None)
    cian.tokens["111"] = "rotated"
    connect("cian_default", cian.connection("111"))
    load(1, account_ids=None)
    connect("cian_default", cian.connection("111") | {"password": cian.tokens["222"]})
    with pytest.raises(AirflowException, match="may be another cabinet's"):
        load(2, account_ids=None)
    assert spend() == billed(cian)


@pytest.mark.full
def test_a_token_loaded_by_mistake_can_go_to_its_own_cabinet(cian, connect, load, spend):
    accounts = [{"id": "111", "token": cian.tokens["222"]}]
    connect("cian_default", cian.connection() | {"extra": json.dumps({"accounts": accounts})})
    load(0)
    connect("cian_default", cian.connection())
    load(1, allow_mass_change=True)
    load(2, account_ids="all")
    assert spend() == billed(cian) + billed(cian, cabinet="222")


def test_a_renamed_or_moved_cabinet_counts_once(cian, clickhouse, connect, load):
    connect("cian_default", cian.connection("111"))
    load(0, account_ids=None)
    connect("cian_default", cian.connection("111") | {"login": "north"})
    with pytest.raises(AirflowException, match="stored twice") as renamed:
        load(1, account_ids=None)
    clickhouse.query(advised_statement(renamed.value))
    load(2, account_ids=None)

    cian.tokens["111"] = "rotated"
    connect("other", cian.connection("111") | {"login": "north"})
    with pytest.raises(AirflowException, match="kept in another place") as moved:
        load(3, account_ids=None, cian_conn_id="other")
    clickhouse.query(advised_statement(moved.value))
    load(4, account_ids=None, cian_conn_id="other")
    assert clickhouse.query("SELECT account_id, sum(billing_price) FROM calls GROUP BY 1") == [("north", billed(cian))]


def test_a_new_id_with_a_new_token_counts_once(cian, clickhouse, connect, load):
    load(0)
    cian.tokens["111"] = "rotated"
    connect("cian_default", cian.connection() | {"extra": {"accounts": [{"id": "north", "token": "rotated"}]}})
    records = cian.reports("111", DAYS[0])
    cian.set_reports("111", DAYS[0], [])
    load(1, account_ids="all")  # An empty night shows nothing, and must not settle it.
    cian.set_reports("111", DAYS[0], records)
    with pytest.raises(AirflowException, match="stored twice") as renamed:
        load(1, account_ids="all")
    clickhouse.query(advised_statement(renamed.value))
    load(2, account_ids="all")
    assert clickhouse.query("SELECT account_id, sum(billing_price) FROM calls GROUP BY 1") == [("north", billed(cian))]


def test_stricter_phones_reach_every_stored_snapshot(cian, clickhouse, load):
    cian.set_reports("111", DAYS[0], [call(1, 10.1, searcherPhone="+70001234567")])
    load(0)
    load(1)
    first_day = f"SELECT * EXCEPT searcher_phone FROM calls WHERE date = '{DAYS[0]}'"
    before = clickhouse.query(first_day)
    load(2, DAYS[1:2], phones="mask")
    assert clickhouse.query(first_day) == before
    assert clickhouse.query(f"SELECT searcher_phone FROM calls_days WHERE date = '{DAYS[0]}'") == [(["+•••••••4567"],)]
    assert "+7000" not in str(clickhouse.query("SELECT * FROM calls_days"))


def test_a_building_has_one_name_that_outlives_it(cian, clickhouse, load):
    load(0)
    cian.names[5001] = "Renamed"
    load(1, DAYS[1:2])
    del cian.names[5001]
    cian.fail("500", times=4, path=NEWBUILDING, key="5002")
    load(2, DAYS[2:])
    names = clickhouse.query("SELECT DISTINCT newbuilding_id, newbuilding_name FROM calls ORDER BY 1")
    assert dict(names) == {5001: "Renamed", **cian.names}
    assert len(names) == 3


def test_a_lookback_fetches_failed_and_missed_days_but_not_pruned_ones(cian, clickhouse, load, spend):
    def look_back(hours, day):
        context = {"logical_date": datetime(2026, 3, day, tzinfo=timezone.utc)}
        return load(hours, [None], context, lookback_days=2)

    cian.fail(Answer.error(400, "No"), key=DAYS[0])
    with pytest.raises(AirflowException, match=DAYS[0]):
        look_back(0, 3)
    assert look_back(1, 7)["days"] == 5
    assert spend() == billed(cian, [f"2026-03-0{day}" for day in range(1, 7)])
    clickhouse.query("DELETE FROM calls_days WHERE date < '2026-03-05'")
    assert look_back(2, 7)["days"] == 2
    assert spend() == billed(cian, ["2026-03-05", "2026-03-06"])


def test_a_pause_is_caught_up_for_a_cabinet_whose_token_changed_before_its_first_record(cian, connect, load, spend):
    cian.set_reports("111", DAYS[0], [])
    load(0)
    cian.tokens["111"] = "rotated"
    connect("cian_default", cian.connection())
    due = {"logical_date": datetime(2026, 3, 4, tzinfo=timezone.utc)}
    load(1, [None], context=due, lookback_days=1)
    assert spend() == billed(cian, DAYS)


def test_a_retry_fetches_only_what_is_missing(cian, load, spend):
    cian.fail(Answer.error(400, "No"), key=DAYS[1])
    xcom = {}
    first_try = SimpleNamespace(try_number=1, xcom_push=lambda key, value: xcom.update({key: value}))
    with pytest.raises(AirflowException, match=DAYS[1]):
        load(0, DAYS, {"ti": first_try})
    assert xcom == {"return_value": {"days": 2, "rows": 16, "stale_days": 0}}
    load(0, DAYS, {"ti": SimpleNamespace(try_number=2)})
    assert [cian.count(key=day) for day in DAYS] == [1, 2, 1]
    assert spend() == billed(cian, DAYS)


def test_table_names(cian, clickhouse, load):
    clickhouse.query("CREATE TABLE calls (id String) ENGINE = MergeTree ORDER BY id")
    with pytest.raises(AirflowException, match="`calls` exists"):
        load(0)
    with pytest.raises(AirflowException, match="table must be"):
        load(0, table="calls; SELECT 1")
    assert clickhouse.query("SHOW TABLES") == [("calls",)]
    for hours in (0, 1):
        load(hours, table=f" `{clickhouse.database}`.Звонки ")
    assert clickhouse.query("SELECT sum(billing_price) FROM `Звонки`") == [(billed(cian),)]


def test_a_night_of_zero_prices_is_refused_and_leaves_the_new_day_unloaded(cian, load, spend):
    for day in DAYS:
        cian.set_reports("111", day, [call(number, 100) for number in range(5)])
    load(0, DAYS[:2])
    for day in DAYS:
        cian.set_reports("111", day, [call(number, 0) for number in range(5)])
    with pytest.raises(AirflowException, match=r"(?s)3 of 3 .*1,000.00 roubles.*'billingPrice'"):
        load(1, DAYS)
    assert spend() == 1000
