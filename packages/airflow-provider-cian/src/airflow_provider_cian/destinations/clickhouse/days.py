"""One cabinet's rows in the table of days."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, timezone

from ...collection.days import DayRange
from ...collection.phones import PhonePolicy
from ..token_change import DAYS_TO_TRY, Event
from .session import Row, Session

NEVER_LOADED = datetime.fromtimestamp(0, timezone.utc)
"""The snapshot time of a day that was due and has not come, so that any real snapshot outranks it."""

_CURRENT = "$days FINAL WHERE cabinet_key = {key:String}"


def moment_in(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


class StoredDays:
    def __init__(self, db: Session, cabinet_key: str) -> None:
        self._db = db
        self._key = cabinet_key

    def read(self, day: str) -> Row | None:
        rows = self._db.select(f"SELECT * FROM {_CURRENT} AND date = {{day:Date}}", key=self._key, day=day)
        return rows[0] if rows else None

    def write(self, row: Mapping[str, object]) -> None:
        self._db.insert("days", [{**row, "cabinet_key": self._key, "loaded_at": datetime.now(timezone.utc)}])

    def has_snapshot(self, day: str, since: datetime) -> bool:
        rows = self._db.select(f"SELECT snapshot_ts FROM {_CURRENT} AND date = {{day:Date}}", key=self._key, day=day)
        return any(moment_in(row["snapshot_ts"]) >= since for row in rows)

    def newest_events(self) -> dict[str, set[Event]]:
        rows = self._db.select(
            f"SELECT date, id, arrayMap(moment -> toUnixTimestamp(moment), datetime) AS unix_time FROM {_CURRENT} "
            f"AND notEmpty(id) ORDER BY date DESC LIMIT {DAYS_TO_TRY}",
            key=self._key,
        )
        return {row["date"]: set(map(Event, row["id"], row["unix_time"])) for row in rows}

    def has_records(self) -> bool:
        return bool(self._db.select(f"SELECT date FROM {_CURRENT} AND notEmpty(id) LIMIT 1", key=self._key))

    def newest_billed_days(self, count: int) -> list[str]:
        rows = self._db.select(
            f"SELECT date FROM {_CURRENT} AND arrayExists(price -> ifNull(price, 0) > 0, billing_price) "
            f"ORDER BY date DESC LIMIT {count}",
            key=self._key,
        )
        return [row["date"] for row in rows]

    def newest_day_with_records(self, day_range: DayRange) -> date | None:
        rows = self._db.select(
            f"SELECT date FROM {_CURRENT} AND date <= {{last:Date}} AND notEmpty(id) ORDER BY date DESC LIMIT 1",
            key=self._key,
            last=day_range.last.isoformat(),
        )
        return date.fromisoformat(rows[0]["date"]) if rows else None

    def days_to_fetch(self, day_range: DayRange) -> list[str]:
        """The range and the days missed before it. Those without a row get an empty one that is due."""
        rows = self._db.select(
            f"SELECT date, toDate(snapshot_ts, 'Europe/Moscow') <= date AS is_unfinished FROM {_CURRENT}", key=self._key
        )
        known = {row["date"] for row in rows}
        newest = max((day for day in map(date.fromisoformat, known) if day <= day_range.last), default=None)
        plan = day_range.plan(newest, unfinished={row["date"] for row in rows if row["is_unfinished"]})
        new_days = [day for day in plan.to_note if day not in known]
        due = [{"cabinet_key": self._key, "date": day, "snapshot_ts": NEVER_LOADED} for day in new_days]
        self._db.insert("days", due)
        return plan.to_fetch

    def tighten_phones(self, policy: PhonePolicy) -> None:
        """Apply a stricter setting to every stored day, and remove the snapshots that still hold the numbers."""
        if policy.mode == "keep":
            return
        # Not FINAL: a task that was killed here has converted its days, and left the old snapshots.
        rows = self._db.select(
            "SELECT date, phones FROM $days WHERE cabinet_key = {key:String} AND notEmpty(id)", key=self._key
        )
        lax_days = {row["date"] for row in rows if policy.is_stricter_than(row["phones"])}
        for day in sorted(lax_days):
            self._tighten_day(day, policy)
        if lax_days:
            self._db.run("OPTIMIZE TABLE $days FINAL")

    def _tighten_day(self, day: str, policy: PhonePolicy) -> None:
        row = self.read(day)
        if row is None or not row["id"] or not policy.is_stricter_than(row["phones"]):
            return
        policy = policy.for_stored(row["phones"])
        self.write({**policy.apply(row), "phones": policy.form})  # Of two equal snapshots, the later one counts.
