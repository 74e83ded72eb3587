"""Seeded stories of nightly loads with people in them, into PostgreSQL and ClickHouse.

A night with a mishap must fail and name it. Any other night must succeed, and leave no day since the first one missing.
On no night may a stored day become anything but what Cian truly has.
"""

import json
import random
import re
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace

import pytest
from airflow.exceptions import AirflowException
from faults.cian_api import ScriptedCian

from airflow_provider_cian.transfers.cian_to_clickhouse import CianToClickHouseOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
from quickstart.cian_sandbox import Answer

CABINETS = ("111", "222")
FIRST_NIGHT = date(2026, 3, 5)
NIGHTS, WINDOW = 6, 4
CAUSES = {
    "swapped tokens": "swapped|may be another cabinet's",
    "empty answers": "mass change|answers none|none of the [0-9]+ records",
}


class MoodyCian(ScriptedCian):
    answers_nothing = False

    def _day(self, cabinet, day):
        return Answer.of({"reports": []}) if self.answers_nothing else super()._day(cabinet, day)


def days_from(first, until):
    return [str(first + timedelta(days=number)) for number in range((until - first).days)]


class Story:
    def __init__(self, seed, cian, warehouse, connect):
        self.dice = random.Random(seed)
        self.cian, self.warehouse, self.connect = cian, warehouse, connect
        self.table = f"calls_{seed}"
        self.today = FIRST_NIGHT
        self.events = []

    def tell(self):
        self.sound_night()
        for _ in range(NIGHTS):
            self.today += timedelta(days=1)
            self.cian.revision += 1
            for deed in (self.pause, self.rotate_a_token, self.load_yesterday_by_hand, self.add_a_column):
                if self.dice.random() < 0.2:
                    self.events.append(deed.__name__)
                    deed()
            mishap = self.dice.choice([None, None, *CAUSES])
            if mishap:
                self.bad_night(mishap)
            else:
                self.sound_night()
        self.today += timedelta(days=1)
        self.sound_night()

    def pause(self):
        self.today += timedelta(days=self.dice.randint(2, 2 * WINDOW))

    def rotate_a_token(self):
        self.cian.tokens[self.dice.choice(CABINETS)] += "-new"

    def load_yesterday_by_hand(self):
        yesterday = str(self.today - timedelta(days=1))
        self.load(hour=1, date_from=yesterday, date_to=yesterday)

    def add_a_column(self):
        self.warehouse.add_column(self.table, f"note_{len(self.events)}")

    def sound_night(self):
        self.events.append("sound night")
        self.load(lookback_days=WINDOW)
        stored = self.stored()
        all_days = days_from(FIRST_NIGHT - timedelta(days=WINDOW), self.today)
        assert stored.keys() == {(cabinet, day) for cabinet in CABINETS for day in all_days}, self
        for cabinet in CABINETS:
            for day in all_days[-WINDOW:]:
                assert stored[cabinet, day] == self.truth(cabinet, day), self

    def bad_night(self, mishap):
        self.events.append(mishap)
        self.cian.answers_nothing = mishap == "empty answers"
        with pytest.raises(AirflowException) as caught:
            self.load(swapped=mishap == "swapped tokens", lookback_days=WINDOW)
        assert re.search(CAUSES[mishap], str(caught.value)), self
        self.cian.answers_nothing = False

    def load(self, hour=3, swapped=False, **days):
        tokens = list(self.cian.tokens.values())
        if swapped:
            tokens.reverse()
        accounts = [{"id": cabinet, "token": token} for cabinet, token in zip(CABINETS, tokens, strict=True)]
        self.connect("cian_default", self.cian.connection() | {"extra": json.dumps({"accounts": accounts})})
        start = datetime.combine(self.today, time(hour), timezone.utc)
        run = SimpleNamespace(start_date=start, run_type="scheduled")
        before = self.stored() if self.today > FIRST_NIGHT else {}
        try:
            task = self.warehouse.operator(task_id="load", table=self.table, account_ids="all", **days)
            task.execute({"run_id": f"{self.table} at {start}", "logical_date": start, "dag_run": run})
        finally:
            after = self.stored()
            for key in {*before, *after}:
                assert after.get(key) in (before.get(key), self.truth(*key)), (key, self)

    def truth(self, cabinet, day):
        records = self.cian.reports(cabinet, day)
        return Counter((str(record["id"]), Decimal(str(record["billingPrice"] or 0))) for record in records)

    def stored(self):
        days = defaultdict(Counter)
        query = f"SELECT account_id, date, id, billing_price FROM {self.table}"
        for cabinet, day, record_id, price in self.warehouse.query(query):
            days[cabinet, str(day)][record_id, Decimal(price or 0)] += 1
        return dict(days)

    def __repr__(self):
        return f"{self.table} on {self.today}, after {self.events}"


@pytest.fixture
def in_postgres(database):
    return SimpleNamespace(
        operator=lambda **options: CianToPostgresOperator(postgres_conn_id="warehouse", **options),
        query=database.query,
        add_column=lambda table, name: database.query(f"ALTER TABLE {table} ADD COLUMN {name} text"),
    )


@pytest.fixture
def in_clickhouse(clickhouse):
    return SimpleNamespace(
        operator=CianToClickHouseOperator,
        query=clickhouse.query,
        add_column=lambda table, name: clickhouse.query(f"ALTER TABLE {table}_days ADD COLUMN {name} String"),
    )


@pytest.mark.usefixtures("cian")  # It switches off the pace.
@pytest.mark.parametrize(("destination", "share"), [("in_postgres", 3 / 4), ("in_clickhouse", 1 / 4)])
def test_the_warehouse_ends_with_the_truth(request, connect, pytestconfig, destination, share):
    warehouse = request.getfixturevalue(destination)
    events = Counter()
    for seed in range(round(pytestconfig.getoption("--trials") * share)):
        with MoodyCian(cabinets=CABINETS, buildings=2, records_per_day=8, seed=seed, rate_limit=None) as cian:
            story = Story(seed, cian, warehouse, connect)
            story.tell()
        events.update(story.events)
    print(f"\n{destination}: {dict(events)}")
    assert events.keys() >= CAUSES.keys()
