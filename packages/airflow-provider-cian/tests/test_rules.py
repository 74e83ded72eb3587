"""The rules that every database destination shares."""

from datetime import date

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.collection.days import DayRange, choose_range
from airflow_provider_cian.collection.destination import Cabinet
from airflow_provider_cian.collection.run_info import RunInfo
from airflow_provider_cian.destinations.mass_change import DayLoss, is_mass_change
from airflow_provider_cian.destinations.permission import Permission
from airflow_provider_cian.destinations.token_change import Event, check_new_token

DAY = "2026-03-01"


def cabinet(label):
    return Cabinet("cian_default", label, label, "hash")


@pytest.mark.parametrize(
    ("records", "lost_records", "prices", "lost_prices", "held"),
    [(4, 2, 4, 0, False), (5, 3, 0, 0, True), (9, 0, 4, 2, False), (9, 0, 3, 2, True), (0, 0, 0, 0, False)],
)
def test_a_day_is_held_for_more_than_half(records, lost_records, prices, lost_prices, held):
    assert DayLoss(DAY, records, lost_records, prices, lost_prices).is_held is held


@pytest.mark.parametrize(
    ("sizes", "refused"), [([], False), ([9], False), ([4, 5], False), ([10], True), ([5, 5], True), ([1, 1, 1], True)]
)
def test_three_days_or_ten_records_are_refused(sizes, refused):
    assert is_mass_change([DayLoss(DAY, size, size, 0, 0) for size in sizes]) is refused


@pytest.mark.parametrize(
    ("given", "allowed"),
    [
        *[(no, []) for no in (False, "False", " false", None, "None", "", [], "[]", "0", "maybe")],
        *[(yes, ["1", "a_b"]) for yes in (True, "True", " yes ", [1, "a.b"], "['1', 'a.b']", "1, a_b")],
        *[(one, ["1"]) for one in (1, "1", ("1",), '["1"]')],
    ],
)
def test_spellings_of_allow_mass_change(given, allowed):
    assert [label for label in ("1", "a_b") if Permission.read(given).covers(cabinet(label))] == allowed


def test_a_new_token_needs_the_same_id_and_time():
    def answering(record_id, moment):
        return lambda day: iter([{"id": [record_id], "datetime": [f"1970-01-01T{moment}+03:00"]}])

    stored = {DAY: {Event("7", 60)}}
    check_new_token(cabinet("1"), stored, answering(7, "03:01:00"))
    for fetch in (answering(7, "03:01:01"), answering(8, "03:01:00")):
        with pytest.raises(AirflowException, match="none of the 1 records"):
            check_new_token(cabinet("1"), stored, fetch)


@pytest.mark.parametrize(
    ("due_on", "months", "first", "last"),
    [
        ("2026-03-10", 1, "2026-02-01", "2026-03-09"),
        ("2026-03-01", "1", "2026-02-01", "2026-02-28"),
        ("2026-01-31", 2, "2025-11-01", "2026-01-30"),
    ],
)
def test_lookback_months(due_on, months, first, last):
    run = RunInfo("dag", "run", "task", due_on=date.fromisoformat(due_on))
    days = choose_range(run, lookback_months=months).days
    assert (days[0], days[-1]) == (first, last)


def test_catching_up_reaches_ninety_days_back():
    april = DayRange(date(2026, 4, 1), date(2026, 4, 30))
    assert april.missed_days(date(2026, 4, 9), {"2025-12-31", "2026-01-01", "2026-04-02"}) == ["2026-01-01"]
    assert april.missed_days(date(2026, 3, 29), set()) == ["2026-03-30", "2026-03-31"]
    assert len(april.missed_days(date(2020, 1, 1), set())) == 90
    assert april.missed_days(None, set()) == []
