"""The one door through which collected days leave for files, a database or a workbook."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from .._compat import AirflowException
from ..schema import Batch
from .days import DayRange
from .phones import PhonePolicy
from .source import Source


@dataclass(frozen=True)
class Cabinet:
    """Whose records these are."""

    conn_id: str
    account_id: str | None
    """The sanitised id in the connection's Extra, or ``None`` if the token is in Password."""
    label: str | None
    """The account id, else the connection's Login."""
    token_hash: str

    @property
    def name(self) -> str:
        """What a table or a workbook calls the cabinet, even one without a label."""
        return self.label or self.conn_id


@dataclass(frozen=True)
class DayReport:
    """One cabinet's day. ``batches`` can be read once, and raises if a record is unreadable."""

    cabinet: Cabinet
    date: str
    rows: int
    batches: Iterator[Batch]

    def with_constant(self, name: str, value: object) -> Iterator[Batch]:
        """The batches, with a column that holds one value."""
        for batch in self.batches:
            yield batch | {name: [value] * len(batch["id"])}


class Receipt(msgspec.Struct):
    """A delivered day, with what the destination said about it."""

    cabinet: Cabinet
    date: str
    rows: int
    result: Any


def cabinet_names(receipts: Iterable[Receipt]) -> list[str]:
    return list(dict.fromkeys(receipt.cabinet.name for receipt in receipts))


class DestinationClosedError(AirflowException):
    """The destination can take no more days, so none is worth fetching."""


class DayHeldError(AirflowException):
    """The destination will decide on this day once it has seen the cabinet's other days."""


class BlankDayHeldError(DayHeldError):
    """The held day has nothing billed, and nothing stored to lose. It is believed unless other days are refused."""


class Destination(Protocol):
    """Where days go. Several threads call it at once. A subclass needs only ``key`` and ``write``."""

    key: object
    """Differs whenever the output would, so that a retry with other settings starts afresh."""
    phones: PhonePolicy = PhonePolicy()
    """Applied to the records before ``write`` gets them."""

    def begin_cabinet(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> list[str]:
        """Return the days to fetch for this cabinet, or raise to refuse them all."""
        return day_range.days

    def write(self, report: DayReport) -> Any:
        """Store the whole day or nothing, and return a small JSON value. It may raise ``DayHeldError``."""

    def release_held_days(self, cabinet: Cabinet, source: Source) -> None:
        """Raise to refuse the cabinet's held days. Otherwise they are written again."""
        return

    def still_has(self, receipt: Receipt) -> bool:
        """Whether a retry may skip a day that an earlier try delivered."""
        return False

    def stored_name(self, building_id: int) -> str | None:
        """A name to use when Cian fails to give one."""
        return None
