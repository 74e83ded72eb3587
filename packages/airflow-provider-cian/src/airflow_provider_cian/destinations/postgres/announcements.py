"""Which changed days an asset's consumers have been told about. The ledger keeps that, so it outlives any task."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .session import Transaction, sql_file


class ChangedDay(NamedTuple):
    cabinet: str
    date: str
    revision: int


def unannounced_days(db: Transaction, asset_uri: str, cabinets: Iterable[str]) -> list[ChangedDay]:
    rows = db.run(sql_file("unannounced_days"), asset=asset_uri, cabinets=list(cabinets))
    return [ChangedDay(*row) for row in rows]


def mark_announced(db: Transaction, asset_uri: str, days: Sequence[ChangedDay]) -> None:
    db.run(
        sql_file("mark_announced"),
        asset=asset_uri,
        cabinets=[day.cabinet for day in days],
        days=[day.date for day in days],
        revisions=[day.revision for day in days],
    )
