"""No day is lost because it failed, was missed or had not ended."""

import re
from datetime import datetime, timedelta

import pytest
from airflow.exceptions import AirflowException
from cian.stored import MONTH, in_cian, in_table

from airflow_provider_cian.api.values import MOSCOW
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
from quickstart.cian_sandbox import REPORTS, Answer


@pytest.fixture
def nightly(cian, database, run_at):
    """Run a three-day lookback on this day of March, and return the days of March that it asked for."""

    def nightly(day, run_type="scheduled"):
        context = run_at(day) | {"logical_date": datetime(2026, 3, day, 6, tzinfo=MOSCOW)}
        context["dag_run"].run_type = run_type
        cian.requests.clear()
        options = {"postgres_conn_id": "warehouse", "table": "calls", "account_ids": ["111"], "lookback_days": 3}
        CianToPostgresOperator(task_id="load", **options).execute(context)
        return sorted({int(request.key[-2:]) for request in cian.requests if request.path == REPORTS})

    return nightly


def test_the_gap_after_a_pause_is_filled(cian, database, nightly):
    assert nightly(4) == [1, 2, 3]
    assert nightly(10) == [4, 5, 6, 7, 8, 9]
    assert in_table(database) == in_cian(cian, MONTH[:9])
    assert nightly(11) == [8, 9, 10]


def test_a_gap_is_not_filled_with_a_night_of_empty_answers(cian, database, nightly):
    nightly(4)
    sound = {day: cian.reports("111", day) for day in MONTH[3:9]}
    for day in sound:
        cian.set_reports("111", day, [])
    with pytest.raises(AirflowException, match=r"answers none .* for any of 6 days"):
        nightly(10)
    for day, records in sound.items():
        cian.set_reports("111", day, records)
    assert nightly(11) == [4, 5, 6, 7, 8, 9, 10]
    assert in_table(database) == in_cian(cian, MONTH[:10])


def test_a_pause_as_long_as_the_window_is_not_filled_with_empty_answers_either(cian, nightly):
    nightly(4)
    for day in MONTH[3:6]:
        cian.set_reports("111", day, [])
    with pytest.raises(AirflowException, match=r"answers none .* for any of 3 days"):
        nightly(7)


def test_a_gap_is_not_filled_with_records_whose_price_was_renamed(cian, database, nightly):
    nightly(4)
    for day in MONTH[3:9]:
        records = cian.reports("111", day)
        for record in records:
            record["finalPrice"] = record.pop("billingPrice")
        cian.set_reports("111", day, records)
    with pytest.raises(AirflowException, match="none with a 'billingPrice' for any of 6 days"):
        nightly(10)
    assert in_table(database) == in_cian(cian, MONTH[:3])


def test_a_cabinet_that_goes_quiet_loads_night_after_night(cian, database, nightly):
    for day in MONTH[3:]:
        cian.set_reports("111", day, [])
    for day in (4, 5, 6, 7, 8, 9, 10, 11, 20):
        assert nightly(day)[-1] == day - 1
    assert in_table(database) == in_cian(cian, MONTH[:3])


def test_a_load_of_given_dates_does_not_hide_the_gap_before_them(nightly, load):
    nightly(4)
    assert load(5, MONTH[8:9])["days"] == 1
    assert nightly(10) == [4, 5, 6, 7, 8, 9]


def test_a_day_that_was_restored_after_an_edit_by_hand_returns_though_it_has_left_the_window(database, nightly):
    nightly(4)
    database.query("UPDATE calls SET billing_price = 1 WHERE date = %s", MONTH[1])
    with pytest.raises(AirflowException, match="by hand") as caught:
        nightly(5)
    database.query(re.search("DELETE .*;", str(caught.value))[0])
    assert nightly(8) == [2, 5, 6, 7]


def test_a_backfill_keeps_to_its_range(nightly, load):
    nightly(4)
    assert nightly(10, run_type="backfill") == [7, 8, 9]
    assert load(20, MONTH[20:21])["days"] == 1


@pytest.mark.parametrize("ending", ["Cian recovers", "given up"])
def test_a_failed_day_is_tried_after_it_leaves_the_window(cian, database, nightly, ending):
    nightly(4)
    cian.fail(Answer.error(400, "Bad day"), times=99, key=MONTH[2])
    cian.revision = 20
    for day in (5, 8):
        with pytest.raises(AirflowException, match=f"Bad day.*\n  on {MONTH[2]}") as caught:
            nightly(day)
    if ending == "given up":
        database.query(re.search("UPDATE .*;", str(caught.value))[0])
    else:
        cian.heal()
        assert nightly(9) == [3, 6, 7, 8]
        assert in_cian(cian, MONTH[2:3]) <= in_table(database)
    assert nightly(10)[0] > 3


@pytest.mark.parametrize("tables", [["calls"], ["calls", "calls_ledger", "calls_changes"]])
def test_pruned_days_stay_pruned(database, nightly, tables):
    nightly(4)
    nightly(7)
    database.query("UPDATE calls_ledger SET unfinished = true WHERE date = %s", MONTH[1])
    for table in tables:
        database.query(f"DELETE FROM {table} WHERE date BETWEEN %s AND %s", MONTH[1], MONTH[3])
    assert nightly(8) == [5, 6, 7]


def test_today_is_unfinished_and_the_future_is_left_out(cian, database, load):
    yesterday, today, tomorrow = (str(datetime.now(MOSCOW).date() + timedelta(days=n)) for n in (-1, 0, 1))
    assert load(0, [yesterday, tomorrow])["days"] == 2
    ledger = database.query("SELECT date::text, unfinished FROM calls_ledger ORDER BY date")
    assert ledger == [(yesterday, False), (today, True)]
    assert cian.count(key=tomorrow) == 0
