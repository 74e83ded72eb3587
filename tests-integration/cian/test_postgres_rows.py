"""What a load writes, and what it leaves alone."""

import re
from collections import Counter

import pytest
from airflow.exceptions import AirflowException
from cian.stored import CALL, DAY, MONTH, NOTHING, assert_the_log_adds_up, changes, in_cian, in_table

from airflow_provider_cian._compat import AirflowFailException
from quickstart.cian_sandbox import NEWBUILDING

ROW_VERSIONS = "SELECT id, xmin::text, ctid::text FROM calls ORDER BY id"


def test_only_differences_are_written(cian, database, load):
    load(0)
    database.query("""
        ALTER TABLE calls ADD note text, ADD key serial PRIMARY KEY;
        UPDATE calls SET note = 'mine';
        CREATE TABLE deals (call int REFERENCES calls ON DELETE CASCADE);
        INSERT INTO deals SELECT key FROM calls""")
    before = database.query(ROW_VERSIONS)
    first, *rest = cian.reports("111", DAY)
    load(1)
    cian.set_reports("111", DAY, [*rest, first])
    load(2)
    assert database.query(ROW_VERSIONS) == before

    cian.set_reports("111", DAY, [first | {"billingPrice": 1, "newbuildingId": 5003}, *rest])
    assert load(3)["changed"] == 1
    assert [row[0] for row in set(database.query(ROW_VERSIONS)) - set(before)] == [str(first["id"])]
    assert database.query("SELECT note, count(*) FROM calls JOIN deals ON call = key GROUP BY 1") == [("mine", 8)]


@pytest.mark.parametrize("edit", ["billing_price = 1", "billing_price = -billing_price", "newbuilding_id = 1"])
def test_an_edit_by_hand_is_refused_and_the_advice_restores_the_day(cian, database, load, edit):
    load(0)
    database.query(f"UPDATE calls SET {edit} WHERE id = (SELECT min(id) FROM calls WHERE billing_price > 0)")
    for phones in ("keep", "mask"):
        with pytest.raises(AirflowFailException, match="by hand") as caught:
            load(1, phones=phones, allow_mass_change=True)
    assert changes(database) == Counter()
    database.query(re.search("DELETE .*;", str(caught.value))[0])
    load(2)
    assert (in_table(database), changes(database)) == (in_cian(cian, [DAY]), Counter())
    assert_the_log_adds_up(database)


def test_the_log_follows_a_move_and_says_what_changed_and_when(cian, database, load):
    cian.set_reports("111", DAY, [CALL | {"billingPrice": 100}])
    load(0)
    [(began,)] = database.query("SELECT now()")
    cian.set_reports("111", DAY, [CALL | {"billingPrice": 70, "newbuildingId": 5002}])
    load(1)
    fields = ["newbuilding_id", "billing_price"]
    logged = "SELECT newbuilding_id, old_price, new_price, changed_fields FROM calls_changes WHERE loaded_at > %s"
    assert sorted(database.query(logged, began)) == [(5001, 100, None, fields), (5002, None, 70, fields)]
    assert database.query("SELECT newbuilding_name FROM calls") == [(cian.names[5002],)]
    assert_the_log_adds_up(database)


def test_a_renamed_building_has_one_name_on_every_day_and_in_every_cabinet(cian, database, load):
    load(0, MONTH[:3], account_ids="all")
    cian.names[5001] = "Renamed"
    load(1, MONTH[2:3])
    assert database.query("SELECT DISTINCT newbuilding_name FROM calls WHERE newbuilding_id = 5001") == [("Renamed",)]
    assert load(2, MONTH[:3], account_ids="all") == NOTHING | {"days": 6, "rows": 48}


def test_a_stored_name_serves_when_its_lookup_fails(cian, database, load):
    load(0)
    cian.fail("500", times=999, path=NEWBUILDING)
    load(1, MONTH[:3])
    assert dict(database.query("SELECT DISTINCT newbuilding_id, newbuilding_name FROM calls")) == cian.names
    cian.set_reports("111", MONTH[3], [CALL | {"newbuildingId": 77}])
    with pytest.raises(AirflowException, match=r"name of building 77 .*500"):
        load(2, MONTH[3:4])


def test_a_nul_is_left_out(cian, database, load):
    cian.names[5001] = "Park\0"
    cian.set_reports("111", DAY, [CALL | {"builderSipUri": "sip:a\0@b"}])
    load(0)
    assert database.query("SELECT builder_sip_uri, newbuilding_name FROM calls") == [("sip:a@b", "Park")]


def test_phones_get_stricter_on_every_stored_day_and_log_nothing(cian, connect, database, load):
    def phones():
        return database.query("SELECT date::text, searcher_phone, builder_user_phone FROM calls ORDER BY date, id")

    connect("cian_default", cian.connection("111") | {"extra": {"phone_key": "made-up-key"}})
    for table, strict in (("other", "mask"), ("calls", "hash")):
        load(0, MONTH[:3], account_ids=None, table=table)
        load(1, MONTH[2:3], account_ids=None, table=table, phones=strict)
        assert database.query(f"SELECT count(*) FROM {table} AS row WHERE row::text LIKE '%+7000%'") == [(0,)]
    hashed, versions = phones(), database.query(ROW_VERSIONS)
    assert load(2, MONTH[:3], account_ids=None, phones="hash") == NOTHING | {"days": 3, "rows": 24}
    assert (phones(), database.query(ROW_VERSIONS)) == (hashed, versions)

    load(3, MONTH[2:3], account_ids=None, phones="drop")
    assert {row[1:] for row in phones()} == {(None, None)}
    assert changes(database) == Counter()


def test_a_change_of_form_hides_no_rebilling(cian, database, load):
    calls = [CALL | {"billingPrice": price, "searcherPhone": f"+7000123456{price}"} for price in (5, 9, 7)]
    cian.set_reports("111", DAY, calls)
    load(0, phones="drop")
    cian.set_reports("111", DAY, calls[1:])
    load(1, phones="keep")
    assert in_table(database) == in_cian(cian, [DAY])
    assert changes(database) == Counter([("vanished", "111", DAY, "7", 5, None)])


@pytest.mark.parametrize(
    "edit",
    [
        "billing_price = -billing_price",
        "cashback_spent = NULL",
        "datetime = datetime + interval '1 second'",
        "has_claim = NOT has_claim",
        "searcher_phone = searcher_ct_phone, searcher_ct_phone = searcher_phone",
        "newbuilding_id = 1",
    ],
)
def test_an_edit_of_any_kind_of_value_is_noticed(database, load, edit):
    load(0)
    database.query(f"UPDATE calls SET {edit}")
    with pytest.raises(AirflowFailException, match="by hand"):
        load(1)
