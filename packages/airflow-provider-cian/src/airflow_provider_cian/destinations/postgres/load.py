"""The destination that brings each cabinet-day up to date in one transaction."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime

from ..._compat import AirflowException
from ...collection.days import DayRange, today_in_moscow
from ...collection.destination import Cabinet, DayReport, Destination, DestinationClosedError, Receipt
from ...collection.phones import PhonePolicy
from ...collection.source import Source
from ..known_cabinets import former_name
from ..mass_change import MassChangeGuard
from ..permission import Permission
from ..token_change import NewestDays, check_new_token
from . import advice, buildings, cabinets, comparison, ledger
from .columns import IGNORING_PHONES
from .comparison import FreshDay
from .database import Database
from .erasure import erased_digests
from .phones import days_to_tighten, tighten_day
from .session import Transaction, sql_file


class DayTables(Destination):
    """One task's load into a database that has been prepared."""

    def __init__(self, database: Database, snapshot_ts: datetime, phones: PhonePolicy, permission: Permission) -> None:
        self._database = database
        self._tables = database.tables
        self._snapshot_ts = snapshot_ts
        self._permission = permission
        self._guard = MassChangeGuard(permission)
        self._today = today_in_moscow().isoformat()
        self._missed_days: dict[Cabinet, set[str]] = {}
        self.key = (database.conn_id, self._tables.by_role["records"], phones.form)
        with database.session.transaction() as db:
            self.phones = replace(phones, erased=erased_digests(db))

    def begin_cabinet(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> list[str]:
        self._check_token(cabinet, source)
        with self._turn(cabinet) as db:
            days = ledger.days_to_fetch(db, day_range)
            if day_range.catches_up:
                self._guard.expect_records(cabinet, ledger.newest_day_with_records(db, day_range))
            lax_days = days_to_tighten(db, self.phones)
        self._missed_days[cabinet] = set(days) - set(day_range.days)
        for day in lax_days:
            with self._turn(cabinet, day) as db:
                tighten_day(db, self.phones)
        return days

    def write(self, report: DayReport) -> dict[str, int]:
        """Return the number of changes by kind, or ``{"stale_days": 1}`` if a newer snapshot is loaded."""
        erased = self.phones.erased
        fresh = FreshDay(report)  # Before the transaction, because reading the batches may wait for Cian.
        with self._turn(report.cabinet, report.date) as db:
            cabinets.claim(db, self._tables, report.cabinet)
            self._check_no_new_erasure(db, erased)
            counts = self._load_day(db, report, fresh)
        self._missed_days[report.cabinet].discard(report.date)
        return counts

    def release_held_days(self, cabinet: Cabinet, source: Source) -> None:
        def newest_billed_days(count: int) -> list[str]:
            with self._turn(cabinet) as db:
                return [day for (day,) in db.run(sql_file("newest_billed_days"), days=count)]

        self._guard.release(cabinet, newest_billed_days, source)

    def still_has(self, receipt: Receipt) -> bool:
        """Ask the database: a failover or a restored backup can undo a commit."""
        with self._turn(receipt.cabinet, receipt.date) as db:
            return bool(db.run(sql_file("still_loaded")))

    def stored_name(self, building_id: int) -> str | None:
        with self._database.session.transaction() as db:
            return buildings.stored_name(db, building_id)

    @contextmanager
    def advising_on_failure(self) -> Iterator[None]:
        """Add to a load's error how to give up the days before its range that it could not finish either."""
        try:
            yield
        except DestinationClosedError:
            raise
        except AirflowException as error:
            failed = {cabinet: days for cabinet, days in self._missed_days.items() if days}
            if not failed:
                raise
            lines = [advice.how_to_give_up(self._tables, cabinet, days) for cabinet, days in failed.items()]
            raise type(error)("\n".join([str(error), *lines])) from None

    def _check_token(self, cabinet: Cabinet, source: Source) -> None:
        with self._turn(cabinet) as db:
            is_known_token = cabinets.recognise(db, self._tables, cabinet)
            has_records = db.value("SELECT EXISTS (SELECT FROM {records} WHERE account_id = %(account_id)s)")
        if not has_records:
            self._check_is_new(cabinet, source)
        elif not is_known_token and not self._permission.covers(cabinet):
            check_new_token(cabinet, self._newest_days(cabinet.name), source.fetch)

    def _check_is_new(self, cabinet: Cabinet, source: Source) -> None:
        with self._turn(cabinet) as db:
            known = cabinets.read_known(db)
        if old_name := former_name(cabinet, known, self._newest_days, source, self._permission):
            with self._turn(cabinet) as db:
                cabinets.give_up_name(db)
            raise cabinets.renamed(self._tables, old_name, cabinet.name)

    def _newest_days(self, name: str) -> NewestDays:
        with self._database.turn(account_id=name) as db:
            return cabinets.newest_events(db)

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

        stored_records = None if entry.snapshot_ts is None else stored.records
        self._guard.check_answer(report.cabinet, report.date, fresh.top_price, stored_records)
        buildings.store_names(db, fresh.names)
        counts = {}
        if is_new_answer:
            comparison.stage(db, fresh)
            counts = self._write_staged(db, report, entry, stored)
            stored = ledger.measure_day(db)
        entry = ledger.Entry(
            snapshot_ts=self._snapshot_ts,
            row_count=report.rows,
            phones=self.phones.form,
            checksum=stored.checksum,
            answer_hash=fresh.hash,
            erasures=len(self.phones.erased),
            revision=entry.revision + 1 if any(counts.values()) else entry.revision,
        )
        ledger.record_day(db, entry, unfinished=report.date >= self._today)
        return counts

    def _write_staged(
        self, db: Transaction, report: DayReport, entry: ledger.Entry, stored: ledger.Contents
    ) -> dict[str, int]:
        if stored.records == 0:
            kind = "first_load" if entry.snapshot_ts is None else "added"
            comparison.insert_whole_day(db, kind)
            return {kind: report.rows}
        phones_change_form = (entry.phones, entry.erasures) != (self.phones.form, len(self.phones.erased))
        if phones_change_form:  # That is our doing, and must not be logged as Cian's.
            db = db.using(IGNORING_PHONES)
        loss = comparison.compare(db, report.date, stored)
        self._guard.check_loss(report.cabinet, loss)
        counts = comparison.write_differences(db)
        if phones_change_form:
            db.run(sql_file("copy_phones"))
        return counts

    def _check_no_new_erasure(self, db: Transaction, applied: frozenset[str]) -> None:
        erased = erased_digests(db)
        if erased != applied:
            self.phones = replace(self.phones, erased=erased)
            raise AirflowException("A phone number was erased while this day was being fetched. Load the day again.")

    def _turn(self, cabinet: Cabinet, date: str | None = None) -> AbstractContextManager[Transaction]:
        return self._database.turn(account_id=cabinet.name, date=date, snapshot_ts=self._snapshot_ts)
