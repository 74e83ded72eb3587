"""What Cian has and what PostgreSQL holds, in forms that compare."""

from collections import Counter
from decimal import Decimal

MONTH = [f"2026-03-{day:02}" for day in range(1, 31)]
DAY = MONTH[0]
NOTHING = {"stale_days": 0, "first_load": 0, "added": 0, "changed": 0, "vanished": 0}
HISTORY = "calls, calls_ledger, calls_changes"
CALL = {"id": 7, "date": f"{DAY}T10:00:00", "newbuildingId": 5001}


def money(price):
    return None if price is None else Decimal(str(price))


def in_cian(cian, days, cabinets=("111",)):
    return Counter(
        (cabinet, day, str(r["id"]), r["date"][:19], r.get("searcherPhone"), money(r.get("billingPrice")))
        for cabinet in cabinets
        for day in days
        for r in cian.reports(cabinet, day)
    )


def in_table(database):
    return Counter(
        database.query("""
            SELECT account_id, date::text, id, replace((datetime AT TIME ZONE 'Europe/Moscow')::text, ' ', 'T'),
                searcher_phone, billing_price FROM calls""")
    )


def changes(database):
    rows = "SELECT kind, account_id, date::text, id, old_price, new_price FROM calls_changes WHERE kind <> 'first_load'"
    return Counter(database.query(rows))


def assert_the_log_adds_up(database):
    unlogged = database.query("""
        SELECT account_id, date, newbuilding_id, sum(amount) FROM (
            SELECT account_id, date, newbuilding_id, billing_price AS amount FROM calls
            UNION ALL
            SELECT account_id, date, newbuilding_id, coalesce(old_price, 0) - coalesce(new_price, 0) FROM calls_changes
        ) AS amounts GROUP BY 1, 2, 3 HAVING sum(amount) <> 0""")
    assert unlogged == [], unlogged
