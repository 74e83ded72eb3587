"""A workbook's contents, read from the tables that ``CianToPostgresOperator`` loads."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from ... import schema
from ..._compat import AirflowException, AirflowFailException
from ...accounts import sanitize_id
from ...api.values import MOSCOW
from ...collection.cabinets import AccountIds, listed_ids, wants_all
from ...collection.days import today_in_moscow
from ..postgres.session import Transaction
from ..postgres.tables import Tables
from .lines import REBILLING
from .records_sheet import FIELDS
from .spool import check_fits_a_sheet
from .totals import Tally

log = logging.getLogger(__name__)

_IN_MOSCOW = "AT TIME ZONE INTERVAL '+03:00'"
_EXPRESSIONS = {schema.DAY: "date::text", schema.MOMENT: f"(datetime {_IN_MOSCOW})::text"}
_COLUMNS = ", ".join(_EXPRESSIONS.get(field.kind, field.name) for field in FIELDS)
_CHOSEN = "account_id = ANY (%(cabinets)s::text[]) AND date BETWEEN %(first)s::date AND %(last)s::date"


class _LoadedDay(NamedTuple):
    cabinet: str
    date: str
    records: int
    fetched_at: datetime

    @property
    def is_cut_short(self) -> bool:
        """Whether the day has ended, and the table has only what came before its end."""
        return self.fetched_at.astimezone(MOSCOW).date().isoformat() <= self.date < today_in_moscow().isoformat()


def choose_stored_cabinets(db: Transaction, account_ids: AccountIds | None) -> list[str]:
    """Those listed, or else each one that a load has ever tried, since a total must not leave one out unnoticed."""
    stored = [cabinet for (cabinet,) in db.run("SELECT DISTINCT account_id FROM {ledger} ORDER BY 1")]
    if account_ids is None or wants_all(account_ids):
        return stored
    # A cabinet without a label is stored under its connection's id, which is not sanitised.
    return [name if name in stored else sanitize_id(name) for name in listed_ids(account_ids)]


class StoredPeriod:
    """Some cabinets' days. Loads must wait while it is read, or its parts could disagree."""

    def __init__(self, db: Transaction, tables: Tables, cabinets: Sequence[str], days: Sequence[str]) -> None:
        self._db = db.about(cabinets=list(cabinets), first=days[0], last=days[-1])
        self._tables = tables
        self._cabinets = cabinets
        self._days = days
        # A day whose records were deleted by hand is not loaded any more.
        rows = self._db.run(
            "SELECT account_id, date::text, row_count, snapshot_ts FROM {ledger} LEFT JOIN ("
            f"SELECT account_id, date, count(*) AS stored FROM {{records}} WHERE {_CHOSEN} GROUP BY account_id, date"
            f") AS counts USING (account_id, date) WHERE {_CHOSEN} "
            "AND snapshot_ts IS NOT NULL AND row_count = coalesce(stored, 0)"
        )
        self._loaded = [_LoadedDay(*row) for row in rows]

    @property
    def fetched_at(self) -> list[datetime]:
        return [day.fetched_at for day in self._loaded]

    def _gap(self) -> str | None:
        """Say which days are not loaded, since totals without them would be wrong."""
        table = self._tables.by_role["records"]
        if not self._cabinets:
            return f"{table} has no day from {self._days[0]} to {self._days[-1]}."
        loaded = {(day.cabinet, day.date) for day in self._loaded}
        for cabinet in self._cabinets:
            if missing := [day for day in self._days if (cabinet, day) not in loaded]:
                return f"{table} lacks {len(missing)} day(s) of cabinet {cabinet!r}, {missing[0]} to {missing[-1]}."
        if cut_short := [f"{day.date} of cabinet {day.cabinet!r}" for day in self._loaded if day.is_cut_short]:
            return f"{table} has {len(cut_short)} day(s) loaded before they ended, such as {min(cut_short)}."
        return None

    def check_can_be_shown(self) -> None:
        if gap := self._gap():
            raise AirflowException(f"{gap} Load them first, or choose another range or other account_ids.")
        check_fits_a_sheet(sum(day.records for day in self._loaded))

    def batches(self) -> Iterator[schema.Batch]:
        for day in self._days:
            query = f"SELECT {_COLUMNS} FROM {{records}} AS r WHERE {_CHOSEN} ORDER BY account_id, r.datetime, id"
            if rows := self._db.run(query, first=day, last=day):
                yield dict(zip((field.name for field in FIELDS), zip(*rows, strict=True), strict=True))

    def tally(self) -> Tally | None:
        """The totals to compare with, if every day is loaded."""
        if gap := self._gap():
            log.warning("The workbook has no comparison with the previous period: %s", gap)
            return None
        tally = Tally(self._days)
        for batch in self.batches():
            tally.count(batch)
        return tally

    def rebilled(self) -> list[dict[str, object]]:
        view = self._tables.named("rebilled")
        if self._db.value("SELECT to_regclass(%(view)s) IS NULL", view=view):
            raise AirflowFailException(f"{view} is missing. A load creates it, or logs the SQL for the tables' owner.")
        rows = self._db.using({"rebilled": view}).run(
            f"SELECT account_id, newbuilding_name, date, id, old_price, new_price, difference, loaded_at {_IN_MOSCOW} "
            f"FROM {{rebilled}} WHERE {_CHOSEN} ORDER BY date, account_id, id, loaded_at"
        )
        check_fits_a_sheet(len(rows))
        return [dict(zip(REBILLING, row, strict=True)) for row in rows]
