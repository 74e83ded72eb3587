"""The ledger: for each cabinet-day, what we last stored, and whether the day is finished."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from ...collection.days import DayRange
from .session import Transaction, sql_file


class Entry(NamedTuple):
    snapshot_ts: datetime | None
    """``None`` until the day's first load."""
    row_count: int
    phones: str
    """The form of the stored phones."""
    checksum: Decimal | None
    """Of the stored rows. ``None`` for a day last loaded in format 1."""
    answer_hash: str | None
    """Of Cian's answer, so that the same answer need not be compared again."""
    erasures: int
    """How many numbers had been erased when the day was loaded."""
    revision: int
    """How many loads have changed the day."""


class Contents(NamedTuple):
    """What the table holds for a day now."""

    records: int
    prices: int
    checksum: Decimal


def lock_day(db: Transaction) -> Entry:
    [row] = db.run(sql_file("lock_day"))
    return Entry(*row)


def record_day(db: Transaction, entry: Entry, *, unfinished: bool | None) -> None:
    """With ``unfinished=None`` that flag stays as it is."""
    db.run(sql_file("record_day"), unfinished=unfinished, **entry._asdict())


def measure_day(db: Transaction) -> Contents:
    [row] = db.run(sql_file("measure_day"))
    return Contents(*row)


@contextmanager
def our_own_edit(db: Transaction, entry: Entry) -> Iterator[None]:
    """Let the block change the day's records, without the next load taking that for an edit by hand."""
    was_intact = measure_day(db).checksum == entry.checksum
    yield
    entry = entry._replace(answer_hash=None)
    if was_intact:  # A new checksum would hide an earlier edit by hand.
        entry = entry._replace(checksum=measure_day(db).checksum)
    record_day(db, entry, unfinished=None)


def was_edited(db: Transaction, entry: Entry, contents: Contents) -> bool:
    """Whether someone else has changed the day's records since we stored them."""
    if contents.records != entry.row_count:
        return True
    if entry.checksum is not None:
        return contents.checksum != entry.checksum
    return contents.records > 0 and bool(db.run(sql_file("prices_unlike_log")))


def days_to_fetch(db: Transaction, day_range: DayRange) -> list[str]:
    """The range and the days missed before it, which are all marked as unfinished."""
    query = "SELECT max(date) FROM {ledger} WHERE account_id = %(account_id)s AND date <= %(last)s"
    newest_stored = db.value(query, last=day_range.last)
    unfinished = {day for (day,) in db.run(sql_file("unfinished_days"))}
    plan = day_range.plan(newest_stored, unfinished)
    db.run(sql_file("mark_unfinished"), days=plan.to_note)
    return plan.to_fetch


def newest_day_with_records(db: Transaction, day_range: DayRange) -> date | None:
    query = "SELECT max(date) FROM {ledger} WHERE account_id = %(account_id)s AND date <= %(last)s AND row_count > 0"
    newest: date | None = db.value(query, last=day_range.last)
    return newest
