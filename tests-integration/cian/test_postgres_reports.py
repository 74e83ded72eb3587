from collections import Counter

import pytest
from cian.stored import CALL, DAY, MONTH, money

PHONE = "+70001234567"


def spend(database, source="calls_spend", *params):
    return Counter(database.query(f"SELECT * FROM {source}", *params))


def test_spend_by_cabinet_building_and_day(cian, database, load):
    load(0, MONTH[:2], account_ids="all")
    expected = Counter()
    for cabinet in cian.tokens:
        for day in MONTH[:2]:
            for building, name in cian.names.items():
                prices = [r["billingPrice"] or 0 for r in cian.reports(cabinet, day) if r["newbuildingId"] == building]
                expected[cabinet, building, name, day, len(prices), sum(map(bool, prices)), money(sum(prices))] += 1
    columns = "account_id, newbuilding_id, newbuilding_name, date::text, contacts, targeted, spend"
    assert Counter(database.query(f"SELECT {columns} FROM calls_spend")) == expected


def test_as_of_gives_what_spend_gave_at_each_moment(cian, database, load):
    free, paid = CALL | {"id": 1}, CALL | {"id": 2, "billingPrice": 100}
    answers = [
        [free, paid, paid, CALL | {"newbuildingId": None}],
        [free | {"newbuildingId": 5002}, paid | {"billingPrice": 0}, paid, CALL | {"newbuildingId": 9999}],
        [free | {"billingPrice": 70}, paid | {"newbuildingId": 5003, "billingPrice": 250}],
        [],
        [paid],
    ]
    reported = {database.query("SELECT now()")[0]: Counter()}
    for answer in answers:
        cian.set_reports("111", DAY, answer)
        load(0, allow_mass_change=True)  # One snapshot time, so only loaded_at tells the loads apart.
        reported[database.query("SELECT now()")[0]] = spend(database)
    database.query("SET search_path = pg_catalog")
    for moment, rows in reported.items():
        assert spend(database, "public.calls_as_of(%s)", *moment) == rows


def test_rebilled_lists_prices_and_nothing_else(cian, database, load):
    calls = [CALL | {"id": number, "billingPrice": 100} for number in range(6)]
    cian.set_reports("111", DAY, calls)
    load(0)
    edits = [{"billingPrice": 0}, {"newbuildingId": 5002}, {"newbuildingId": 5002, "billingPrice": 130}]
    edits += [{"hasClaim": True}, {"billingPrice": None}, {"id": 77}]
    cian.set_reports("111", DAY, [call | edit for call, edit in zip(calls, edits, strict=True)])
    [(before,)] = database.query("SELECT now()")
    load(1)
    columns = "id, newbuilding_name, old_price, new_price, difference, loaded_at > %s"
    assert database.query(f"SELECT {columns} FROM calls_rebilled ORDER BY id", before) == [
        ("0", cian.names[5001], 100, 0, -100, True),
        ("2", cian.names[5002], 100, 130, 30, True),
        ("4", cian.names[5001], 100, None, -100, True),
    ]


def test_records_with_one_id_that_move_are_rebilled_one_by_one(cian, database, load):
    cian.set_reports("111", DAY, [CALL | {"billingPrice": price} for price in (100, 200)])
    load(0)
    cian.set_reports("111", DAY, [CALL | {"billingPrice": 110 * n, "newbuildingId": 5001 + n} for n in (1, 2)])
    load(1)
    rows = database.query("SELECT newbuilding_id, old_price, new_price FROM calls_rebilled ORDER BY 1")
    assert rows == [(5002, 100, 110), (5003, 200, 220)]


@pytest.mark.parametrize(("phones", "found"), [("keep", True), ("hash", True), ("mask", False), ("drop", False)])
def test_repeats(cian, connect, database, load, phones, found):
    def call(record_id, moment, phone=PHONE, **fields):
        return CALL | {"id": record_id, "date": moment, "searcherPhone": phone, "billingPrice": 100, **fields}

    accounts = [{"id": cabinet, "token": token} for cabinet, token in cian.tokens.items()]
    connect("cian_default", cian.connection() | {"extra": {"accounts": accounts, "phone_key": "secret"}})
    first = [call(1, "2026-01-01T10:00:00"), call(2, "2026-01-02T10:00:00", billingPrice=0)]
    first += [call(3, "2026-01-03T10:00:00", newbuildingId=5002), call(4, "2026-03-02T10:00:01")]
    first += [call(number, "2026-01-05T10:00:00", phone) for number, phone in enumerate(["", None] * 2, 10)]
    cian.set_reports("111", DAY, first)
    cian.set_reports("222", DAY, [call(5, "2026-01-31T10:00:00", "8 (000) 123-45-67")])
    load(0, account_ids="all", phones=phones)
    repeats = database.query("SELECT account_id, id, previous_account_id, previous_id FROM calls_repeats")
    assert repeats == ([("222", "5", "111", "1")] if found else [])


def test_a_role_that_may_not_create_reports_is_warned_and_loads(connect, database, load, postgres, caplog):
    load(0)
    role = f"loader_{database.name}"
    database.query(f"""
        DROP VIEW calls_spend; DROP FUNCTION calls_as_of;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}';
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}""")
    connect("warehouse", database.url.replace("postgresql://postgres:", f"postgres://{role}:"))
    assert load(1, MONTH[:2])["first_load"] == 8
    [warning] = [message for message in caplog.messages if "may not create the reports" in message]
    database.query(warning.partition("\n")[2])
    assert spend(database) == spend(database, "calls_as_of(now())") != {}


def test_reports_on_a_table_with_an_odd_name(database, load):
    load(0, table="it's $$ 100% {odd}")
    assert database.query("""SELECT sum(contacts) FROM "it's $$ 100% {odd}_as_of"(now())""") == [(8,)]


def test_starting_again_as_the_manual_says(database, load):
    load(0)
    database.query("DROP TABLE calls, calls_ledger, calls_changes, calls_buildings, calls_cabinets CASCADE")
    assert load(1)["first_load"] == 8
    assert spend(database) == spend(database, "calls_as_of(now())") != {}
