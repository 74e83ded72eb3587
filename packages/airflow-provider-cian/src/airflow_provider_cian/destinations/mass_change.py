"""Tells Cian's ordinary corrections from a bad night that would wipe stored spend. It does no I/O of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from .._compat import AirflowException
from ..collection.destination import BlankDayHeldError, Cabinet, DayHeldError
from ..collection.source import Source
from .permission import Permission, how_to_allow

REFUSED_FROM_DAYS = 3
REFUSED_FROM_RECORDS = 10
# Cian may really refund all of a day's one or two billed calls.
WIPED_FROM_RECORDS = 3
ACTIVE_WITHIN = timedelta(days=7)


NewestBilledDays = Callable[[int], list[str]]
"""Gives up to so many of a cabinet's stored days that have a billed record, newest first."""


class Filled(NamedTuple):
    """How many of a day's records are billed, and how many have a building."""

    billed: int
    with_building: int
    spend: Decimal


@dataclass(frozen=True)
class DayLoss:
    """What a stored day has, and what loading Cian's new answer would take from it."""

    date: str
    records: int
    lost_records: int
    prices: int
    """How many of the stored records have a price."""
    lost_prices: int
    """How many of those would stay, with a null price."""
    lost_spend: Decimal = Decimal(0)
    missing_keys: frozenset[str] = frozenset()
    """Cian's keys that had values, and have none in the new answer."""
    is_wiped: bool = False
    """Whether every price would turn to nothing, or every record would lose its building."""
    unbilled: int = 0
    """How many records the day has billed, if none would be billed any more."""

    def given(self, stored: Filled, fresh: Filled) -> DayLoss:
        """Add what a comparison of single records does not show. A day that is emptied needs nothing added."""
        loss = self
        if self.lost_records == self.records:
            return loss
        if stored.billed and not fresh.billed:
            keys = loss.missing_keys | {"billingPrice"}
            is_wiped = stored.billed >= WIPED_FROM_RECORDS
            loss = replace(loss, is_wiped=is_wiped, unbilled=stored.billed, lost_spend=stored.spend, missing_keys=keys)
        if stored.with_building >= WIPED_FROM_RECORDS and not fresh.with_building:
            loss = replace(loss, is_wiped=True, missing_keys=loss.missing_keys | {"newbuildingId"})
        return loss

    @property
    def is_held(self) -> bool:
        return self.is_wiped or self.lost_records > self.records / 2 or self.lost_prices > self.prices / 2


def is_mass_change(held: Sequence[DayLoss]) -> bool:
    """Whether one cabinet's held days are too much to believe. A quiet day may really become empty."""
    stored_records = sum(loss.records for loss in held)
    return len(held) >= REFUSED_FROM_DAYS or stored_records >= REFUSED_FROM_RECORDS


def highest(prices: Iterable[float | None]) -> float | None:
    return max((price for price in prices if price is not None), default=None)


def _is_billed(price: float | None) -> bool:
    return price is not None and price > 0


class MassChangeGuard:
    """Holds one task's suspicious days back until each cabinet's other days are known."""

    def __init__(self, permission: Permission) -> None:
        self._permission = permission
        self._held: dict[Cabinet, list[DayLoss]] = {}
        self._released: set[Cabinet] = set()
        self._billed: set[Cabinet] = set()
        self._silent_since: dict[Cabinet, date] = {}
        self._new_unpriced_days: dict[Cabinet, set[str]] = {}

    def expect_records(self, cabinet: Cabinet, newest_day_with_records: date | None) -> None:
        """Begin a lookback load. After a pause it has few stored days to compare, so silence must give it away."""
        if newest_day_with_records is not None:
            self._silent_since[cabinet] = newest_day_with_records

    def check_answer(self, cabinet: Cabinet, day: str, top_price: float | None, stored_records: int | None) -> None:
        """Hold a day that has nothing stored and nothing billed. On a bad night it must not count as loaded.

        Args:
            top_price: The highest price in Cian's answer, or ``None`` if it has no price.
            stored_records: ``None`` if the day was never loaded.
        """
        if top_price is not None:
            self._silent_since.pop(cabinet, None)
        if _is_billed(top_price):
            self._billed.add(cabinet)
        if _is_billed(top_price) or stored_records or self._is_believed(cabinet):
            return
        if top_price is None and stored_records is None:
            self._new_unpriced_days.setdefault(cabinet, set()).add(day)
        raise BlankDayHeldError(f"{day} is held back.")

    def check_loss(self, cabinet: Cabinet, loss: DayLoss) -> None:
        """Hold a day that would lose most of what is stored, or all its spend while no other day has any."""
        is_suspect = loss.is_held or (loss.unbilled > 0 and cabinet not in self._billed)
        if not is_suspect or self._is_believed(cabinet):
            return
        self._held.setdefault(cabinet, []).append(loss)
        raise DayHeldError(f"{loss.date} is held back.")

    def release(self, cabinet: Cabinet, newest_billed_days: NewestBilledDays, source: Source) -> None:
        """Let the cabinet's held days through, or raise if they add up to a mass change."""
        suspect = self._held.pop(cabinet, [])
        held = [loss for loss in suspect if loss.is_held]
        # None of these is a final failure: Cian may have recovered by the task's retry.
        if is_mass_change(held):
            raise AirflowException(_refusal(cabinet, held))
        if suspect and cabinet not in self._billed and _has_no_spend_left(suspect, newest_billed_days, source):
            raise AirflowException(_refusal(cabinet, suspect, "Cian bills nothing on its newest billed days either."))
        self._check_silence(cabinet, emptied_days=len(held))
        self._released.add(cabinet)

    def _is_believed(self, cabinet: Cabinet) -> bool:
        return self._permission.covers(cabinet) or cabinet in self._released

    def _check_silence(self, cabinet: Cabinet, emptied_days: int) -> None:
        last_heard = self._silent_since.get(cabinet)
        new_days = self._new_unpriced_days.get(cabinet)
        if last_heard is None or not new_days:
            return
        was_active = date.fromisoformat(min(new_days)) - last_heard <= ACTIVE_WITHIN
        silent_days = len(new_days) + emptied_days
        if was_active and silent_days >= REFUSED_FROM_DAYS:
            raise AirflowException(
                f"Cabinet {cabinet.name!r} had records on {last_heard}, and Cian now answers none with a "
                f"'billingPrice' for any of {silent_days} days, so they were not stored. If Cian's own site agrees, "
                f"{how_to_allow(cabinet)}."
            )


def _has_no_spend_left(suspect: Sequence[DayLoss], newest_billed_days: NewestBilledDays, source: Source) -> bool:
    """A short range or a small cabinet has too little to judge by, so Cian is asked about other days too."""
    suspect_days = {loss.date for loss in suspect}
    billed_days = newest_billed_days(len(suspect_days) + REFUSED_FROM_DAYS)
    other_days = [day for day in billed_days if day not in suspect_days][:REFUSED_FROM_DAYS]
    if not billed_days or len(suspect_days) + len(other_days) < REFUSED_FROM_DAYS:
        return False
    return not any(any(batch["is_targeted"]) for day in other_days for batch in source.fetch(day))


def _refusal(cabinet: Cabinet, held: Sequence[DayLoss], *more: str) -> str:
    records = sum(loss.records for loss in held)
    lost_records = sum(loss.lost_records for loss in held)
    lost_prices = sum(max(loss.lost_prices, loss.unbilled) for loss in held)
    lost_spend = sum(loss.lost_spend for loss in held)
    sentences = [
        f"A mass change to cabinet {cabinet.name!r} was refused, and {len(held)} stored day(s) were left as they are.",
        f"Of their {records} records, {lost_records} would vanish and {lost_prices} would lose their price, "
        f"which would take {lost_spend:,.2f} roubles off the spend.",
        *more,
    ]
    missing_keys = sorted({key for loss in held for key in loss.missing_keys})
    if missing_keys:
        sentences.append(f"Cian's answer no longer has values for {', '.join(map(repr, missing_keys))}.")
    sentences.append(f"If Cian's own site agrees with this answer, {how_to_allow(cabinet)}.")
    return " ".join(sentences)
