"""What a workbook shows, whether it comes from Cian or from PostgreSQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ...schema import Batch
from .totals import Tally


@dataclass(frozen=True)
class Contents:
    days: Sequence[str]
    cabinets: Sequence[str]
    batches: Iterable[Batch]
    """The records, oldest day first. They can be read once."""
    fetched_at: Sequence[datetime]
    previous: Tally | None = None
    """The totals of the period to compare with."""
    rebilled: Sequence[Mapping[str, object]] | None = None
    """The lines of a sheet of re-billing, with the keys in ``lines.REBILLING``."""
