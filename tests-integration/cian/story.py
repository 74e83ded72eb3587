"""A seeded story of nightly loads with people in them.

A night with a mishap must fail and name it. Any other night must succeed, and leave no day missing. On no night may a
stored day become anything but what Cian truly has.
"""

import json
import random
import re
from collections import Counter
from datetime import date, datetime, time, timedelta, timezone

from cian.stored import money
from faults.cian_api import ScriptedCian

from quickstart.cian_sandbox import Answer

CABINETS = ("111", "222")
FIRST_NIGHT = date(2026, 3, 5)
NIGHTS, WINDOW = 6, 4
CAUSES = {
    "swapped tokens": "swapped|may be another cabinet's",
    "empty answers": "mass change|answers none|none of the [0-9]+ records",
    "a new id and token": "stored twice",
}


class MoodyCian(ScriptedCian):
    answers_nothing = False

    def __init__(self, seed):
        super().__init__(cabinets=CABINETS, buildings=2, records_per_day=8, seed=seed, rate_limit=None)

    def _day(self, cabinet, day):
        return Answer.of({"reports": []}) if self.answers_nothing else super()._day(cabinet, day)


def days_from(first, until):
    return [str(first + timedelta(days=number)) for number in range((until - first).days)]


class Story:
    """`place` is one of those in `story_places`."""

    def __init__(self, seed, cian, place):
        self.dice = random.Random(seed)
        self.seed, self.cian, self.place = seed, cian, place
        self.today = FIRST_NIGHT
        self.events = []

    def tell(self):
        self.sound_night()
        self.events += self.place.after_first_night(self.dice)
        for _ in range(NIGHTS):
            self.today += timedelta(days=1)
            self.cian.revision += 1
            for deed in (self.pause, self.rotate_a_token, self.load_yesterday_by_hand, self.add_a_column):
                if self.dice.random() < 0.2:
                    deed()
            mishap = self.dice.choice([None, None, None, *CAUSES])
            if mishap in self.place.refuses:
                self.bad_night(mishap)
            elif mishap == "empty answers":
                self.empty_night()
            else:
                self.sound_night()
        self.today += timedelta(days=1)
        self.sound_night()

    def pause(self):
        self.events.append("pause")
        self.today += timedelta(days=self.dice.randint(2, 2 * WINDOW))

    def rotate_a_token(self):
        self.events.append("rotated token")
        self.cian.tokens[self.dice.choice(CABINETS)] += "-new"

    def load_yesterday_by_hand(self):
        self.events.append("load by hand")
        yesterday = str(self.today - timedelta(days=1))
        assert self.load(hour=1, date_from=yesterday, date_to=yesterday) is None, self

    def add_a_column(self):
        if self.place.is_database:
            self.events.append("added column")
            self.place.add_column(f"note_{len(self.events)}")

    def sound_night(self):
        self.events.append("sound night")
        assert self.load(lookback_days=WINDOW) is None, self
        stored = self.place.stored()
        all_days = days_from(FIRST_NIGHT - timedelta(days=WINDOW), self.today)
        if self.place.is_database:  # Files have no ledger, so a run writes just its window.
            assert stored.keys() == {(cabinet, day) for cabinet in CABINETS for day in all_days}, self
        for cabinet in CABINETS:
            for day in all_days[-WINDOW:]:
                assert stored[cabinet, day] == self.truth(cabinet, day), self

    def bad_night(self, mishap):
        self.events.append(mishap)
        self.cian.answers_nothing = mishap == "empty answers"
        error = self.load(mishap=mishap, lookback_days=WINDOW)
        self.cian.answers_nothing = False
        assert re.search(CAUSES[mishap], error or "it succeeded"), (error, self)

    def empty_night(self):
        """A file task reports empty days and succeeds. The files of earlier runs must stay."""
        self.events.append("empty answers")
        before = self.place.stored()
        self.cian.answers_nothing = True
        assert self.load(lookback_days=WINDOW) is None, self
        self.cian.answers_nothing = False
        assert self.place.stored() == before, self

    def load(self, hour=3, mishap=None, **days):
        """Return the task's error, if it failed."""
        before = self.place.stored() if self.today > FIRST_NIGHT else {}
        start = datetime.combine(self.today, time(hour), timezone.utc)
        error = self.place.load(self.connection(mishap), start, days)
        after = self.place.stored()
        for key in {*before, *after}:
            assert key[0] in CABINETS, (key, self)
            assert after.get(key) in (before.get(key), self.truth(*key)), (key, self)
        return error

    def connection(self, mishap):
        ids = list(CABINETS)
        if mishap == "swapped tokens":
            ids.reverse()
        if mishap == "a new id and token":
            ids[0] = "north"
            self.cian.tokens[CABINETS[0]] += "-north"
        accounts = [{"id": name, "token": token} for name, token in zip(ids, self.cian.tokens.values(), strict=True)]
        return self.cian.connection() | {"extra": json.dumps({"accounts": accounts})}

    def truth(self, cabinet, day):
        records = self.cian.reports(cabinet, day)
        return Counter((str(record["id"]), money(record["billingPrice"])) for record in records)

    def __repr__(self):
        return f"story {self.seed} on {self.today}, after {self.events}"
