"""Cian's bad nights and wrong tokens leave the stored spend alone. Ordinary changes load unattended."""

from collections import Counter

import pytest
from airflow.exceptions import AirflowException
from cian.stored import CALL, DAY, MONTH, NOTHING, assert_the_log_adds_up, changes, in_cian, in_table

from airflow_provider_cian._compat import AirflowFailException
from quickstart.cian_sandbox import Answer

WEEK = MONTH[:7]


def test_a_night_of_empty_answers(cian, database, load):
    load(0, WEEK, account_ids="all")
    before = in_table(database)
    spend = sum(row[-1] or 0 for row in in_cian(cian, WEEK).elements())
    for cabinet in cian.tokens:
        for day in WEEK:
            cian.set_reports(cabinet, day, [])
    with pytest.raises(AirflowException, match="14 of 14") as caught:
        load(1, WEEK, account_ids="all", allow_mass_change="False")
    for part in ("56 would vanish", f"{spend:,.2f} roubles", "allow_mass_change=['111']"):
        assert part in str(caught.value)
    assert not isinstance(caught.value, AirflowFailException)
    assert (in_table(database), changes(database)) == (before, Counter())

    with pytest.raises(AirflowException, match=r"7 of 14 .*\n.*cabinet '222'"):
        load(2, WEEK, account_ids="all", allow_mass_change=["111"])
    assert {row[0] for row in in_table(database)} == {"222"}
    assert load(3, WEEK, account_ids="all", allow_mass_change=True)["vanished"] == 56


def test_a_renamed_price_is_named_and_other_days_load(cian, database, load):
    load(0, WEEK)
    held = in_cian(cian, WEEK[:3])
    for day in WEEK[:3]:
        records = cian.reports("111", day)
        for record in records:
            record["finalPrice"] = record.pop("billingPrice")
        cian.set_reports("111", day, records)
    cian.revision = 20
    with pytest.raises(AirflowException, match=r"3 of 7 .*\n.*no longer has values for 'billingPrice'\."):
        load(1, WEEK)
    assert in_table(database) == held + in_cian(cian, WEEK[3:])
    assert {row[2] for row in changes(database)} == set(WEEK[3:])


def test_rebilling_and_one_emptied_quiet_day_load(cian, database, load):
    load(0, WEEK)
    cian.revision = 20
    cian.set_reports("111", DAY, [])
    counts = load(1, WEEK)
    assert (counts["days"], counts["vanished"]) == (7, 8)
    assert counts["changed"] > 10
    assert in_table(database) == in_cian(cian, WEEK)
    assert_the_log_adds_up(database)


def test_failed_days_do_not_let_a_mass_change_through_in_pieces(cian, database, load):
    days = WEEK[:2]
    load(0, days)
    before = in_table(database)
    for day in days:
        cian.set_reports("111", day, [])
    cian.fail(Answer.error(400, "Busy"), times=99, key=days[1])
    with pytest.raises(AirflowException, match=r"(?s)2 of 2 .*until the failed days load"):
        load(1, days)
    assert in_table(database) == before
    cian.heal()
    with pytest.raises(AirflowException, match="16 would vanish"):
        load(1, days)
    assert in_table(database) == before


def test_another_cabinets_token_writes_nothing_even_on_new_days(cian, connect, database, load):
    connect("cian_default", cian.connection("111"))
    load(0, WEEK, account_ids=None)
    before = in_table(database), database.query("TABLE calls_ledger"), database.query("TABLE calls_cabinets")
    connect("cian_default", cian.connection("222") | {"login": "111"})
    with pytest.raises(AirflowException, match=r"token of cabinet '111' has changed.* 24 records.*allow_mass_change"):
        load(1, MONTH[10:12], account_ids=None)
    assert (in_table(database), database.query("TABLE calls_ledger"), database.query("TABLE calls_cabinets")) == before
    assert load(2, WEEK, account_ids=None, allow_mass_change="True")["vanished"] == 56


@pytest.mark.parametrize("stored", ["records", "only empty days"])
def test_a_rotated_token_loads(cian, connect, database, load, stored):
    for day in WEEK if stored == "only empty days" else WEEK[-2:]:
        cian.set_reports("111", day, [])
    load(0, WEEK)
    for day in WEEK[3:5]:  # Only the third newest day with records can vouch for the token.
        cian.set_reports("111", day, [])
    cian.tokens["111"] += "-new"
    connect("cian_default", cian.connection())
    assert load(1, MONTH[10:11]) == NOTHING | {"days": 1, "rows": 8, "first_load": 8}
    cian.requests.clear()
    load(2, MONTH[10:11])
    assert [request.key for request in cian.requests if "-" in request.key] == MONTH[10:11]


def test_swapped_tokens_are_refused_until_they_are_put_back(cian, connect, database, load):
    load(0, WEEK, account_ids="all")
    swapped = [{"id": "111", "token": cian.tokens["222"]}, {"id": "222", "token": cian.tokens["111"]}]
    connect("cian_default", cian.connection() | {"extra": {"accounts": swapped}})
    with pytest.raises(AirflowFailException, match=r"(?s)14 of 14 .*swapped.*leave the tables as they are") as caught:
        load(1, WEEK, account_ids="all", allow_mass_change=True)
    assert "account_id" not in str(caught.value)
    connect("cian_default", cian.connection())
    assert load(2, WEEK, account_ids="all") == NOTHING | {"days": 14, "rows": 112}
    assert in_table(database) == in_cian(cian, WEEK, cian.tokens)


@pytest.mark.parametrize("spoilt", [None, {"billingPrice": None}], ids=["empty", "without prices"])
def test_a_new_day_of_a_refused_night_is_left_for_the_retry(cian, database, load, spoilt):
    load(0, WEEK[:-1])
    sound = {day: cian.reports("111", day) for day in WEEK}
    for day, records in sound.items():
        cian.set_reports("111", day, [record | spoilt for record in records] if spoilt else [])
    with pytest.raises(AirflowException, match="7 of 7"):
        load(1, WEEK)
    for day, records in sound.items():
        cian.set_reports("111", day, records)

    assert load(1, WEEK)["first_load"] == 8
    assert (in_table(database), changes(database)) == (in_cian(cian, WEEK), Counter())


@pytest.mark.parametrize(("key", "wiped"), [("billingPrice", 0), ("newbuildingId", None)])
def test_a_field_wiped_in_every_record_is_a_mass_change(cian, database, load, key, wiped):
    sound = [record | {"billingPrice": 100} for record in cian.reports("111", DAY)]
    for day in WEEK[:3]:
        cian.set_reports("111", day, sound)
    load(0, WEEK[:3])
    for day in WEEK[:3]:
        cian.set_reports("111", day, [record | {key: wiped} for record in sound])
    before = in_table(database)
    with pytest.raises(AirflowException, match=f"no longer has values for '{key}'"):
        load(1, WEEK[:3])
    assert in_table(database) == before


def bill_two_calls_a_day(cian, price, days=WEEK):
    for day in days:
        cian.set_reports("111", day, [CALL | {"id": number, "billingPrice": price} for number in (1, 2)])


def test_a_small_cabinet_may_have_refunds_but_not_lose_all_its_spend(cian, database, load):
    bill_two_calls_a_day(cian, 5000)
    load(0, WEEK)
    before = in_table(database)
    bill_two_calls_a_day(cian, 0)
    with pytest.raises(AirflowException, match=r"7 of 7 .*\n.*70,000.00 roubles.*bills nothing on its newest"):
        load(1, WEEK)
    assert in_table(database) == before

    bill_two_calls_a_day(cian, 5000, WEEK[-1:])
    assert load(2, WEEK)["changed"] == 12
    assert in_table(database) == in_cian(cian, WEEK)


def test_an_empty_night_is_refused_with_a_task_for_each_day(cian, database, load):
    load(0, WEEK)
    before = in_table(database)
    sound = cian.reports("111", WEEK[-1])
    for day in WEEK:
        cian.set_reports("111", day, [])
    for day in WEEK:
        with pytest.raises(AirflowException, match="bills nothing on its newest"):
            load(1, [day])
    assert in_table(database) == before

    cian.set_reports("111", WEEK[-1], sound)
    assert load(2, [DAY])["vanished"] == 8


def test_refunds_on_every_day_of_a_range_load_while_older_days_are_billed(cian, database, load):
    bill_two_calls_a_day(cian, 5000)
    load(0, WEEK)
    bill_two_calls_a_day(cian, 0, WEEK[-3:])
    assert load(1, WEEK[-3:])["changed"] == 6


def test_a_swap_with_a_cabinet_that_has_no_records_is_called_a_swap(cian, connect, load):
    cian.set_reports("222", DAY, [])
    load(0, account_ids="all")
    swapped = [{"id": "111", "token": cian.tokens["222"]}, {"id": "222", "token": cian.tokens["111"]}]
    connect("cian_default", cian.connection() | {"extra": {"accounts": swapped}})
    with pytest.raises(AirflowFailException, match="swapped") as caught:
        load(1, account_ids="all")
    assert "If you renamed it" not in str(caught.value)


def test_two_cabinets_with_common_records_both_load_once_that_is_confirmed(cian, database, load):
    for day in WEEK:
        cian.set_reports("222", day, cian.reports("111", day)[:4])
    load(0, WEEK)
    with pytest.raises(AirflowException, match="delete the row for '111'"):
        load(1, WEEK, account_ids=["222"])
    database.query("DELETE FROM calls_cabinets WHERE account_id = '111'")
    load(2, WEEK, account_ids=["222"])
    assert load(3, WEEK, account_ids="all") == NOTHING | {"days": 14, "rows": 84}


def test_a_day_that_cannot_vouch_for_a_new_cabinet_is_named(cian, load):
    load(0, WEEK)
    cian.fail(Answer.error(400, "Too old"), times=99, cabinet="222", key=WEEK[-1])
    with pytest.raises(AirflowException, match=f"{WEEK[-1]} could not be fetched to check.*allow_mass_change"):
        load(1, MONTH[-1:], account_ids=["222"])
    assert load(2, MONTH[-1:], account_ids=["222"], allow_mass_change=["222"])["first_load"] == 8
