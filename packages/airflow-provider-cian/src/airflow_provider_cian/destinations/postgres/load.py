"""The destination that brings each cabinet-day up to date in one transaction."""

from __future__ import annotations

import io
from datetime import datetime
from typing import Any

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet, DayReport, Destination, Receipt
from ...schema import UNKNOWN_NAME
from ..files.csv_writer import write_csv
from . import cabinets, comparison
from .session import Session, sql_file
from .tables import FIELDS, HISTORY, Tables, prepare_tables

_THIS_DAY = "account_id = %(account_id)s AND date = %(date)s::date"


class DayTables(Destination):
    def __init__(self, connection: Any, tables: Tables, snapshot_ts: datetime, key: object) -> None:
        self.key = key
        self._session = Session(connection, tables.by_role | comparison.SQL_PIECES)
        self._tables = tables
        self._snapshot_ts = snapshot_ts
        self._claimed: set[Cabinet] = set()

    def prepare(self) -> None:
        with self._session.transaction() as db:
            prepare_tables(db, self._tables)

    def still_has(self, receipt: Receipt) -> bool:
        """Ask the database: a failover or a restored backup can undo a commit."""
        with self._session.transaction() as db:
            return bool(db.run(sql_file("still_loaded"), **self._day(receipt.cabinet, receipt.date)))

    def write(self, report: DayReport) -> dict[str, int]:
        """Return the number of changes by kind, or ``{"stale_days": 1}`` if a newer snapshot is loaded."""
        self._claim(report.cabinet)
        day = self._day(report.cabinet, report.date)
        csv = io.BytesIO()  # Filled before the transaction, because reading the batches may wait for Cian.
        write_csv(csv, FIELDS, report.with_constant("account_id", report.cabinet.name), exact=True)
        with self._session.transaction() as db:
            [(loaded, rows)] = db.run(sql_file("lock_day"), **day)
            if loaded is not None and loaded > self._snapshot_ts:
                return {"stale_days": 1}
            if db.run("SELECT count(*) FROM {records} WHERE " + _THIS_DAY, **day) != [(rows,)]:
                raise AirflowFailException(
                    f"Rows were deleted from {self._tables.by_role['records']} or added to it by hand, and would be "
                    "logged as Cian's changes. Undo that, or delete these days of this cabinet from "
                    f"{self._tables.listed(HISTORY)}."
                )
            comparison.stage(db, csv.getvalue())
            changes = comparison.log_changes(db, day, is_first_load=loaded is None)
            for statement in sql_file("replace_day").split(";\n\n"):
                db.run(statement, unknown=UNKNOWN_NAME, rows=report.rows, **day)
        return changes

    def _claim(self, cabinet: Cabinet) -> None:
        if cabinet in self._claimed:
            return
        with self._session.transaction() as db:
            cabinets.claim(db, self._tables, cabinet)
        self._claimed.add(cabinet)

    def _day(self, cabinet: Cabinet, date: str) -> dict[str, object]:
        return {"account_id": cabinet.name, "date": date, "snapshot_ts": self._snapshot_ts}
