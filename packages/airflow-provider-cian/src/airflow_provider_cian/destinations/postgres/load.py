"""The destination that brings each cabinet-day up to date in one transaction."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from ...collection.days import DayRange, today_in_moscow
from ...collection.destination import Cabinet, DayReport, Destination, FetchDay, Receipt
from ...collection.phones import PhonePolicy
from ..mass_change import MassChangeGuard, Permission
from ..token_change import check_new_token
from . import advice, buildings, cabinets, comparison, ledger
from .columns import IGNORING_PHONES, PIECES
from .comparison import FreshDay
from .phones import days_to_tighten, tighten_day
from .session import Session, Transaction, sql_file
from .tables import Tables, prepare_tables, take_turn


class DayTables(Destination):
    """One task's load. It closes ``connection`` when it is closed."""

    def __init__(
        self,
        connection: Any,
        tables: Tables,
        *,
        conn_id: str,
        snapshot_ts: datetime,
        phones: PhonePolicy,
        permission: Permission,
    ) -> None:
        self.key = (conn_id, tables.by_role["records"], phones.form)
        self.phones = phones
        self._session = Session(connection, tables.by_role | PIECES)
        self._tables = tables
        self._snapshot_ts = snapshot_ts
        self._permission = permission
        self._guard = MassChangeGuard(permission)
        self._today = today_in_moscow().isoformat()
        self._claimed: set[Cabinet] = set()
        self._missed_days: dict[Cabinet, set[str]] = {}

    def prepare(self) -> None:
        # In a thread, because a task's timeout cannot interrupt the main thread while psycopg 2 waits for a lock.
        thread = ThreadPoolExecutor(1)
        prepared = thread.submit(self._prepare)
        thread.shutdown(wait=False)
        prepared.result()

    def close(self) -> None:
        self._session.close()

    def begin_cabinet(self, cabinet: Cabinet, day_range: DayRange, fetch: FetchDay) -> list[str]:
        self._check_token(cabinet, fetch)
        with self._turn(cabinet) as db:
            missed_days = ledger.missed_days(db, day_range)
            days = missed_days + day_range.days
            ledger.mark_unfinished(db, days)
            lax_days = days_to_tighten(db, self.phones)
        self._missed_days[cabinet] = set(missed_days)
        for day in lax_days:
            with self._turn(cabinet, day) as db:
                tighten_day(db, self.phones)
        return days

    def write(self, report: DayReport) -> dict[str, int]:
        """Return the number of changes by kind, or ``{"stale_days": 1}`` if a newer snapshot is loaded."""
        fresh = FreshDay(report)  # Before the transaction, because reading the batches may wait for Cian.
        with self._turn(report.cabinet, report.date) as db:
            if report.cabinet not in self._claimed:
                cabinets.claim(db, self._tables, report.cabinet)
            counts = self._load_day(db, report, fresh)
        self._claimed.add(report.cabinet)
        self._missed_days[report.cabinet].discard(report.date)
        return counts

    def release_held_days(self, cabinet: Cabinet) -> None:
        self._guard.release(cabinet)

    def still_has(self, receipt: Receipt) -> bool:
        """Ask the database: a failover or a restored backup can undo a commit."""
        with self._turn(receipt.cabinet, receipt.date) as db:
            return bool(db.run(sql_file("still_loaded")))

    def stored_name(self, building_id: int) -> str | None:
        with self._session.transaction() as db:
            return buildings.stored_name(db, building_id)

    def advice_on_failure(self) -> list[str]:
        """How to give up the days before the range that this load could not finish either."""
        failed = {cabinet: days for cabinet, days in self._missed_days.items() if days}
        return [advice.how_to_give_up(self._tables, cabinet, days) for cabinet, days in failed.items()]

    def _prepare(self) -> None:
        with self._session.transaction() as db:
            prepare_tables(db, self._tables)

    def _check_token(self, cabinet: Cabinet, fetch: FetchDay) -> None:
        with self._turn(cabinet) as db:
            if cabinets.recognise(db, self._tables, cabinet) or self._permission.covers(cabinet):
                return
            newest_days = cabinets.newest_events(db)
        check_new_token(cabinet, newest_days, fetch)

    def _load_day(self, db: Transaction, report: DayReport, fresh: FreshDay) -> dict[str, int]:
        entry = ledger.lock_day(db)
        if entry.snapshot_ts is not None and entry.snapshot_ts > self._snapshot_ts:
            return {"stale_days": 1}
        is_new_answer = fresh.hash != entry.answer_hash
        if is_new_answer:
            db.run("SELECT count(*) FROM (SELECT FROM {records} WHERE {this_day} FOR NO KEY UPDATE) AS locked")
        stored = ledger.measure_day(db)
        if ledger.was_edited(db, entry, stored):
            raise advice.edited_by_hand(self._tables, report.cabinet, report.date)

        buildings.store_names(db, fresh.names)
        counts = {}
        if is_new_answer:
            comparison.stage(db, fresh)
            counts = self._write_staged(db, report, entry, stored)
            stored = ledger.measure_day(db)
        entry = ledger.Entry(self._snapshot_ts, report.rows, self.phones.form, stored.checksum, fresh.hash)
        ledger.record_day(db, entry, unfinished=report.date >= self._today)
        return counts

    def _write_staged(
        self, db: Transaction, report: DayReport, entry: ledger.Entry, stored: ledger.Contents
    ) -> dict[str, int]:
        if stored.records == 0:
            kind = "first_load" if entry.snapshot_ts is None else "added"
            comparison.insert_whole_day(db, kind)
            return {kind: report.rows}
        phones_change_form = entry.phones != self.phones.form
        if phones_change_form:  # That is our doing, and must not be logged as Cian's.
            db = db.using(IGNORING_PHONES)
        loss = comparison.compare(db, report.date, stored)
        self._guard.check(report.cabinet, loss)
        counts = comparison.write_differences(db)
        if phones_change_form:
            db.run(sql_file("copy_phones"))
        return counts

    @contextmanager
    def _turn(self, cabinet: Cabinet, date: str | None = None) -> Iterator[Transaction]:
        """A transaction about this cabinet or cabinet-day, while other loads of these tables wait."""
        with self._session.transaction(account_id=cabinet.name, date=date, snapshot_ts=self._snapshot_ts) as db:
            take_turn(db, self._tables)
            yield db
