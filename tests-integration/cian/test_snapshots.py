"""Any sequence of snapshots, in any order, on a real PostgreSQL. Seeded; set PROPERTY_EXAMPLES for a longer search."""

import os
from collections import Counter
from decimal import Decimal

from cian.stored import assert_the_log_adds_up
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

DAYS = ("2026-03-01", "2026-03-02")
# Few values, so that ids repeat and whole records recur.
records = st.fixed_dictionaries(
    {
        "id": st.sampled_from([1, "1", 2]),
        "date": st.sampled_from(["2026-03-01T10:00:00", "2026-03-01T07:00:00.5Z", "2026-02-28T23:00:00"]),
        "billingPrice": st.sampled_from([None, 0, 1500, "1500.00", 0.1, -0.2]),
        "newbuildingId": st.sampled_from([5001, None, 1]),
        "searcherPhone": st.sampled_from([None, "", "+70000000001", "null", '="\\.\n,']),
    }
)
days = st.lists(records, max_size=3).flatmap(lambda pool: st.lists(st.sampled_from(pool)) if pool else st.just([]))
snapshots = st.tuples(st.integers(0, 4), st.sampled_from(["111", "222"]), st.sampled_from(DAYS), days)


def as_rows(sent):
    def row(record):
        price = None if record["billingPrice"] is None else Decimal(str(record["billingPrice"]))
        return str(record["id"]), record["date"][:10], price, record["newbuildingId"], record["searcherPhone"]

    return Counter(map(row, sent))


@settings(
    max_examples=int(os.environ.get("PROPERTY_EXAMPLES", 10)),
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Shrinking takes minutes when each example is a collection.
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(history=st.lists(snapshots, min_size=3, max_size=10))
def test_the_table_is_the_newest_snapshot_and_the_log_adds_up(cian, database, run_at, history):
    database.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    newest = {}
    for hours, cabinet, day, sent in history:
        cian.set_reports(cabinet, day, sent)
        options = {"postgres_conn_id": "warehouse", "account_ids": cabinet, "date_from": day, "date_to": day}
        counts = CianToPostgresOperator(task_id="load", table="calls", allow_mass_change=True, **options).execute(
            run_at(hours)
        )

        loaded_at, old = newest.get((cabinet, day), (-1, Counter()))
        new = old if hours < loaded_at else as_rows(sent)
        newest[cabinet, day] = max(hours, loaded_at), new
        gone, came = (Counter(row[0] for row in rest.elements()) for rest in (old - new, new - old))
        assert Counter(counts) == Counter(
            {"days": 1, "rows": len(sent), "stale_days": hours < loaded_at},
            changed=(gone & came).total(),
            vanished=(gone - came).total(),
            **{"first_load" if loaded_at < 0 else "added": (came - gone).total()},
        )

        table = database.query("""
            SELECT account_id, date::text, id, (datetime AT TIME ZONE 'Europe/Moscow')::date::text, billing_price,
                newbuilding_id, searcher_phone FROM calls""")
        assert Counter(table) == {(*key, *row): n for key, (_, rows) in newest.items() for row, n in rows.items()}

    assert_the_log_adds_up(database)
    logged = database.query("""
        SELECT account_id, date::text, sum(coalesce(new_price, 0) - coalesce(old_price, 0))
        FROM calls_changes GROUP BY 1, 2""")
    spend = {key: sum(row[2] or 0 for row in rows.elements()) for key, (_, rows) in newest.items()}
    assert dict.fromkeys(spend, 0) | {(cabinet, day): total for cabinet, day, total in logged} == spend
