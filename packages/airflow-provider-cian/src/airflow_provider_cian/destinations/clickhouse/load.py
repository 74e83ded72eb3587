"""The destination that stores each cabinet-day with one insert."""

from __future__ import annotations

import threading
from datetime import datetime
from typing import Any

from ...collection.days import DayRange
from ...collection.destination import Cabinet, DayReport, Destination, Receipt
from ...collection.phones import PhonePolicy
from ...collection.source import Source
from ...schema import UNKNOWN_NAME, Batch
from ..known_cabinets import former_name
from ..mass_change import MassChangeGuard, highest
from ..permission import Permission
from ..token_change import NewestDays, check_new_token
from . import cabinets
from .comparison import measure_loss
from .days import NEVER_LOADED, StoredDays, moment_in
from .session import Row, Session
from .tables import ARRAY_FIELDS, Tables, prepare_tables


class DayRows(Destination):
    """One task's load."""

    def __init__(
        self,
        client: Any,
        tables: Tables,
        *,
        conn_id: str,
        snapshot_ts: datetime,
        phones: PhonePolicy,
        permission: Permission,
    ) -> None:
        self.key = (conn_id, tables.by_role["records"], phones.form)
        self.phones = phones
        self._db = Session(client, tables.by_role)
        self._tables = tables
        self._snapshot_ts = snapshot_ts
        self._permission = permission
        self._guard = MassChangeGuard(permission)
        self._lock = threading.Lock()
        self._days: dict[Cabinet, StoredDays] = {}
        self._claimed: set[Cabinet] = set()
        self._names_written: dict[int, str] = {}

    def prepare(self) -> None:
        prepare_tables(self._db, self._tables)

    def begin_cabinet(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> list[str]:
        key, is_known_token = cabinets.recognise(self._db, cabinet)
        days = self._days[cabinet] = StoredDays(self._db, key)
        if not days.has_records():
            self._check_is_new(cabinet, key, source)
        elif not is_known_token and not self._permission.covers(cabinet):
            check_new_token(cabinet, days.newest_events(), source.fetch)
        days.tighten_phones(self.phones)
        if day_range.catches_up:
            self._guard.expect_records(cabinet, days.newest_day_with_records(day_range))
        return days.days_to_fetch(day_range)

    def write(self, report: DayReport) -> dict[str, int]:
        """Return ``{"stale_days": 1}`` if a newer snapshot is loaded."""
        fresh, names = _read_columns(report)
        days = self._claim(report.cabinet)
        stored = days.read(report.date)
        if stored is not None and moment_in(stored["snapshot_ts"]) > self._snapshot_ts:
            return {"stale_days": 1}
        self._guard.check_answer(report.cabinet, report.date, highest(fresh["billing_price"]), _records_in(stored))
        if stored is not None and stored["id"]:
            self._guard.check_loss(report.cabinet, measure_loss(report.date, stored, fresh))
        self._write_names(names)
        days.write({"date": report.date, "snapshot_ts": self._snapshot_ts, "phones": self.phones.form, **fresh})
        return {}

    def release_held_days(self, cabinet: Cabinet, source: Source) -> None:
        self._guard.release(cabinet, self._days[cabinet].newest_billed_days, source)

    def still_has(self, receipt: Receipt) -> bool:
        return self._days[receipt.cabinet].has_snapshot(receipt.date, since=self._snapshot_ts)

    def stored_name(self, building_id: int) -> str | None:
        rows = self._db.select("SELECT name FROM $buildings FINAL WHERE building_id = {id:Int64}", id=building_id)
        return rows[0]["name"] if rows else None

    def _check_is_new(self, cabinet: Cabinet, key: str, source: Source) -> None:
        # The user empties conn_id to say that a stored cabinet is not this one.
        known = {each: other for each, other in cabinets.read_known(self._db).items() if other.conn_id}
        keys = {other.account_id: each for each, other in known.items()}

        def newest_days_of(name: str) -> NewestDays:
            return StoredDays(self._db, keys[name]).newest_events()

        if old_name := former_name(cabinet, known.values(), newest_days_of, source, self._permission):
            if key in known:
                cabinets.give_up_name(self._db, key)
            raise cabinets.renamed(self._db, old_name, cabinet.name)

    def _claim(self, cabinet: Cabinet) -> StoredDays:
        """Only a token that Cian has answered gets to claim a name."""
        with self._lock:
            if cabinet not in self._claimed:
                self._days[cabinet] = StoredDays(self._db, cabinets.claim(self._db, cabinet))
                self._claimed.add(cabinet)
            return self._days[cabinet]

    def _write_names(self, names: dict[int, str]) -> None:
        """A building that Cian has deleted keeps its last known name."""
        with self._lock:
            rows = []
            for building_id, name in names.items():
                if name not in (None, UNKNOWN_NAME, self._names_written.get(building_id)):
                    rows.append({"building_id": building_id, "name": name, "snapshot_ts": self._snapshot_ts})
            self._db.insert("buildings", rows)
            self._names_written |= names


def _records_in(stored: Row | None) -> int | None:
    """``None`` for a day that was never loaded."""
    if stored is None or moment_in(stored["snapshot_ts"]) == NEVER_LOADED:
        return None
    return len(stored["id"])


def _read_columns(report: DayReport) -> tuple[Batch, dict[int, str]]:
    """The whole day as columns, and the names of its buildings."""
    columns: dict[str, list[Any]] = {field.name: [] for field in ARRAY_FIELDS}
    names: dict[int, str] = {}
    for batch in report.batches:
        for name, column in columns.items():
            column += batch[name]
        names.update(zip(batch["newbuilding_id"], batch["newbuilding_name"], strict=True))
    return {**columns, "id": [str(record_id) for record_id in columns["id"]]}, names
