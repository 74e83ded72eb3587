"""Loads into PostgreSQL, beside a dlt pipeline that replaces each day."""

import sys
from contextlib import closing
from functools import partial

import psycopg2

from benchmarks.cian_stage import run
from benchmarks.harness import Row, benchmark, cost, python_with, run_job
from quickstart.cian_sandbox import REPORTS, CianSandbox
from quickstart.environments import NEWEST
from quickstart.postgres import Postgres

OPERATOR = "transfers.cian_to_postgres.CianToPostgresOperator"
MONTH = [f"2026-03-{day:02}" for day in range(1, 31)]
REPEATS = 3
COMPARED = """
    id, account_id, newbuilding_id, newbuilding_name, date, datetime, action_type, searcher_phone, searcher_ct_phone,
    builder_user_ct_phone, builder_user_phone, builder_sip_uri, call_duration, tariff_price::numeric,
    auction_bet::numeric, cashback_spent::numeric, billing_price::numeric, has_claim, is_targeted"""


class Race:
    """Both loaders, on one sandbox and one new database."""

    def __init__(self, server, scratch, sandbox, days, name):
        self.server, self.scratch, self.sandbox, self.days, self.name = server, scratch, sandbox, days, name
        self.url = server.create_database(name)

    def run(self, count):
        """Measure each loader once, and check that both tables then hold the same `count` rows."""
        measured = {"ours": self.ours(), "dlt": self.dlt()}
        with closing(psycopg2.connect(self.url)) as database, database.cursor() as cursor:
            same = f"SELECT {COMPARED} FROM calls INTERSECT ALL SELECT {COMPARED} FROM peer.calls"
            for rows in ("calls", "peer.calls", f"({same}) AS same"):
                cursor.execute(f"SELECT count(*) FROM {rows}")
                assert cursor.fetchone() == (count,), rows
        return measured

    def ours(self):
        task = {"date_from": self.days[0], "date_to": self.days[-1], "account_ids": ["111"], "table": "calls"}
        warehouse = self.server.connection(self.name)
        return run(sys.executable, self.sandbox, self.scratch, OPERATOR, [task], postgres_default=warehouse)

    def dlt(self):
        env = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(self.scratch / self.name)}
        source = {"url": self.sandbox.url, "cabinet": "111", "token": self.sandbox.tokens["111"], "days": self.days}
        return run_job(python_with(NEWEST, "dlt[postgres]"), "cian_dlt", env, database=self.url, **source)


def best_of(races, work, target=None):
    ours, dlt = (min((race[side] for race in races), key=lambda one: one["seconds"]) for side in ("ours", "dlt"))
    return Row(work, ours["seconds"], dlt["seconds"], "dlt", target=target, detail=f"{cost(ours)}; against {cost(dlt)}")


@benchmark
def cian_postgres_records(scratch):
    """One large day, and then the same day unchanged. Its answer is made in advance."""
    count = 100_000
    with Postgres(scratch) as server, CianSandbox(records_per_day=count, buildings=1, rate_limit=None) as sandbox:
        sandbox.answer(f"{REPORTS}?onDate={MONTH[0]}", f"Bearer {sandbox.tokens['111']}")
        races = [Race(server, scratch, sandbox, MONTH[:1], f"day_{number}") for number in range(REPEATS)]
        for work, target in (("into PostgreSQL", 6), ("again, unchanged", 9)):
            yield best_of([race.run(count) for race in races], f"Cian: {count:,} records {work}", target)


@benchmark
def cian_postgres_month(scratch):
    """30 days and 15 names at ten requests a second, with 80 ms for each answer."""
    with Postgres(scratch) as server, CianSandbox(latency=0.08) as sandbox:
        new_race = partial(Race, server, scratch, sandbox, MONTH)
        races = [new_race(f"month_{number}").run(30 * 40) for number in range(REPEATS)]
    row = best_of(races, "Cian: 30 days into PostgreSQL")
    yield row
    floor = len(races[0]["ours"]["requests"]) / 10
    yield Row(row.work, row.ours, floor, "the rate limit", target=floor / 5.0)
