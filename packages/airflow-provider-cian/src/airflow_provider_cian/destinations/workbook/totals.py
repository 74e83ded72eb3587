"""Contacts and spend, by cabinet, day and building."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeVar

from ...schema import UNKNOWN_NAME, Batch

Key = TypeVar("Key", bound=Hashable)

COUNTED_FIELDS = ("account_id", "date", "newbuilding_id", "newbuilding_name", "action_type", "billing_price")


class Totals(NamedTuple):
    contacts: int = 0
    targeted: int = 0
    spend: Decimal = Decimal(0)
    calls: int = 0
    calls_spend: Decimal = Decimal(0)
    chats: int = 0
    chats_spend: Decimal = Decimal(0)

    @classmethod
    def of(cls, count: int, action_type: str | None, price: float | Decimal | None) -> Totals:
        """For this many like records. Every type but ``call`` is a chat, and a record with none is neither."""
        spend = Decimal(str(price or 0)) * count
        totals = cls(contacts=count, targeted=count if spend > 0 else 0, spend=spend)
        if not action_type:
            return totals
        if action_type.strip().lower() == "call":
            return totals._replace(calls=count, calls_spend=spend)
        return totals._replace(chats=count, chats_spend=spend)

    @property
    def cost(self) -> Decimal | None:
        """Of one targeted contact."""
        return self.spend / self.targeted if self.targeted else None


def add_up(totals: Iterable[Totals]) -> Totals:
    return Totals._make(map(sum, zip(Totals(), *totals, strict=True)))


class Place(NamedTuple):
    cabinet: str
    day: str
    building_id: int | None


class Tally:
    """Counts one period's records as they pass."""

    def __init__(self, days: Sequence[str]) -> None:
        self.days = days
        self.names: dict[int | None, str] = {}
        """Of the buildings that Cian still knows."""
        self._totals: dict[Place, Totals] = defaultdict(Totals)

    def count(self, batch: Batch) -> None:
        like_records = Counter(zip(*(batch[name] for name in COUNTED_FIELDS), strict=True))
        for (cabinet, day, building_id, name, action_type, price), count in like_records.items():
            place = Place(cabinet, day, building_id)
            self._totals[place] = add_up([self._totals[place], Totals.of(count, action_type, price)])
            if name and name != UNKNOWN_NAME:
                self.names[building_id] = name

    def total(self) -> Totals:
        return add_up(self._totals.values())

    def by_cabinet(self) -> dict[str, Totals]:
        return _grouped((place.cabinet, totals) for place, totals in self._totals.items())

    def by_day(self) -> dict[str, Totals]:
        return _grouped((place.day, totals) for place, totals in self._totals.items())

    def by_building(self, cabinets: Sequence[str]) -> dict[int | None, Totals]:
        chosen = [place for place in self._totals if place.cabinet in cabinets]
        return _grouped((place.building_id, self._totals[place]) for place in chosen)


def _grouped(pairs: Iterable[tuple[Key, Totals]]) -> dict[Key, Totals]:
    """Add up by key. Asking for a key without records gives zeros."""
    groups = defaultdict(list)
    for key, totals in pairs:
        groups[key].append(totals)
    return defaultdict(Totals, {key: add_up(group) for key, group in groups.items()})
