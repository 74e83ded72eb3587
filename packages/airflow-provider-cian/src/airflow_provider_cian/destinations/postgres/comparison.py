"""How Cian's answer for a day differs from what is stored, and the writing of just those differences."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator
from dataclasses import replace

from ...collection.destination import DayReport
from ...schema import Batch
from ..files.csv_writer import write_csv
from ..mass_change import DayLoss, Filled, highest
from .columns import COMPARED
from .ledger import Contents
from .session import Transaction, sql_file

CHANGE_KINDS = ("first_load", "added", "changed", "vanished")


class FreshDay:
    """Cian's answer, ready for ``COPY``. NUL characters are left out, since PostgreSQL's text cannot hold them."""

    def __init__(self, report: DayReport) -> None:
        self.names: dict[int, str] = {}
        self.top_price: float | None = None
        out = io.BytesIO()
        write_csv(out, COMPARED, self._noting_names(report.batches), exact=True)
        self.csv = out.getvalue().replace(b"\0", b"")
        self.hash = hashlib.sha256(self.csv).hexdigest()

    def _noting_names(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.top_price = highest([self.top_price, *batch["billing_price"]])
            names = dict(zip(batch["newbuilding_id"], batch["newbuilding_name"], strict=True))
            names.pop(None, None)
            for building_id, name in names.items():
                self.names[building_id] = name.replace("\0", "")
            yield batch


def stage(db: Transaction, fresh: FreshDay) -> None:
    db.run_script(sql_file("create_scratch"))
    db.copy("COPY {staged} FROM STDIN (FORMAT csv, HEADER, ENCODING 'UTF8')", fresh.csv)


def insert_whole_day(db: Transaction, kind: str) -> None:
    """Store and log the staged day where none of it is stored, which needs no comparison."""
    db.run(sql_file("log_new_day"), kind=kind)
    db.run(sql_file("insert_staged"))


def compare(db: Transaction, date: str, stored: Contents) -> DayLoss:
    """Find the differences between the staged day and the stored one, and say what they would take away."""
    db.run(sql_file("compare"))
    [(lost_records, lost_prices, lost_spend)] = db.run(sql_file("measure_loss"))
    loss = DayLoss(date, stored.records, lost_records, stored.prices, lost_prices, lost_spend)
    loss = loss.given(_filled(db, "{records} WHERE {this_day}"), _filled(db, "{staged}"))
    if not loss.is_held:
        return loss
    emptied = {name for (name,) in db.run(sql_file("emptied_fields"))}
    keys = [field.key for field in COMPARED if field.key and field.name in emptied]
    return replace(loss, missing_keys=loss.missing_keys.union(keys))


def _filled(db: Transaction, rows: str) -> Filled:
    billed = "count(*) FILTER (WHERE billing_price > 0) AS billed"
    [row] = db.run(f"SELECT {billed}, count(newbuilding_id) AS placed, coalesce(sum(billing_price), 0) FROM {rows}")
    return Filled(*row)


def write_differences(db: Transaction) -> dict[str, int]:
    """Log and write what ``compare`` found, and count it by kind."""
    counts = dict(db.run("SELECT kind, count(*) FROM {differences} GROUP BY kind"))
    if counts:
        db.run(sql_file("log_changes"))
    if "vanished" in counts:
        db.run(sql_file("delete_vanished"))
    if "changed" in counts:
        db.run(sql_file("update_changed"))
    if "added" in counts:
        only_added = "WHERE fresh.ctid IN (SELECT new_place FROM {differences} WHERE kind = 'added')"
        db.run(sql_file("insert_staged") + only_added)
    return counts
