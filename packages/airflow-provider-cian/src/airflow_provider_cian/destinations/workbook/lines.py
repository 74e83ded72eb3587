"""The lines of the workbook's tables of totals, each as values by column key. It knows nothing of Excel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple

from ...schema import UNKNOWN_NAME
from .totals import Tally, Totals

MEASURES = ("contacts", "targeted", "spend", "cost")
BY_TYPE = ("calls", "calls_spend", "chats", "chats_spend")
AGAINST_PREVIOUS = ("previous_spend", "spend_change")
REBILLING = ("account_id", "newbuilding_name", "date", "id", "old_price", "new_price", "difference", "noticed")


class Line(NamedTuple):
    values: Mapping[str, object]
    look: Literal["plain", "subtotal", "total"] = "plain"


def change(now: Decimal | int | None, before: Decimal | int | None) -> Decimal | None:
    """As a share of ``before``. Growth from nothing has no percentage."""
    if now is None or not before:
        return None
    return Decimal(now) / before - 1


class Lines:
    """Cabinets and days without records still get their line, and so do buildings that had some only before."""

    def __init__(self, now: Tally, before: Tally, words: Mapping[str, str]) -> None:
        self._now = now
        self._before = before
        self._words = words
        self._names = before.names | now.names

    def by_cabinet(self, cabinets: Sequence[str]) -> Iterator[Line]:
        yield _line(self._now.total(), self._before.total(), account_id=self._words["total"])._replace(look="total")
        now = self._now.by_cabinet()
        before = self._before.by_cabinet()
        for cabinet in cabinets:
            if len(cabinets) > 1:
                line = _line(
                    now[cabinet], before[cabinet], account_id=cabinet, newbuilding_name=self._words["subtotal"]
                )
                yield line._replace(look="subtotal")
            yield from self._buildings_of([cabinet])

    def by_building(self, cabinets: Sequence[str]) -> Iterator[Line]:
        line = _line(self._now.total(), self._before.total(), newbuilding_name=self._words["total"])
        yield line._replace(look="total")
        yield from self._buildings_of(cabinets)

    def by_day(self) -> Iterator[Line]:
        totals = self._now.by_day()
        for day in self._now.days:
            yield _line(totals[day], Totals(), date=date.fromisoformat(day))

    def _buildings_of(self, cabinets: Sequence[str]) -> Iterator[Line]:
        """The dearest first."""
        now = self._now.by_building(cabinets)
        before = self._before.by_building(cabinets)
        for building_id in sorted(now | before, key=lambda key: (-now[key].spend, self._title(key))):
            labels = {"account_id": ", ".join(cabinets), "newbuilding_name": self._title(building_id)}
            yield _line(now[building_id], before[building_id], **labels)

    def _title(self, building_id: int | None) -> str:
        if building_id is None:
            return "—"
        return self._names.get(building_id, f"{UNKNOWN_NAME} ({building_id})")


def _line(now: Totals, before: Totals, **labels: object) -> Line:
    comparison = {"previous_spend": before.spend, "spend_change": change(now.spend, before.spend)}
    return Line({**labels, **now._asdict(), "cost": now.cost, **comparison})
