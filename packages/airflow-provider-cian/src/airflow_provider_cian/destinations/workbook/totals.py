"""Contacts and spend, by day and by building."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ...schema import UNKNOWN_NAME, Batch


class Building(NamedTuple):
    id: int | None
    name: str | None

    @property
    def title(self) -> str:
        if self.name == UNKNOWN_NAME:
            return f"{self.name} ({self.id})"
        return self.name or "—"


@dataclass(frozen=True)
class Totals:
    contacts: int = 0
    targeted: int = 0
    spend: Decimal = Decimal(0)

    def __add__(self, other: Totals) -> Totals:
        return Totals(self.contacts + other.contacts, self.targeted + other.targeted, self.spend + other.spend)

    @property
    def measures(self) -> list[object]:
        """The three totals, and the cost of a targeted contact."""
        cost = self.spend / self.targeted if self.targeted else None
        return [self.contacts, self.targeted, self.spend, cost]


def add_up(totals: Iterable[Totals]) -> Totals:
    return sum(totals, Totals())


class Tally:
    """Counts records as they pass. Days and cabinets without any still get their line."""

    def __init__(self, cabinets: Sequence[str], days: Sequence[str]) -> None:
        self.by_day = {day: Totals() for day in days}
        self.by_cabinet: dict[str, dict[Building, Totals]] = {cabinet: defaultdict(Totals) for cabinet in cabinets}

    def count(self, batch: Batch) -> None:
        for row, price in enumerate(batch["billing_price"]):
            contact = Totals(1, batch["is_targeted"][row], Decimal(str(price or 0)))
            building = Building(batch["newbuilding_id"][row], batch["newbuilding_name"][row])
            self.by_day[batch["date"][row]] += contact
            self.by_cabinet[batch["account_id"][row]][building] += contact
