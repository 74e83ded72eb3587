"""What the operators that keep a database equal to Cian have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..collection.days import DayRange
from ..collection.destination import Destination, Receipt
from ..collection.phones import checked_mode
from ..collection.run_info import RunInfo
from ..operators.base import CianRangeOperator


class CianWarehouseOperator(CianRangeOperator):
    """The parameters of the PostgreSQL and ClickHouse operators. They take those of ``CianRangeOperator`` too.

    Args:
        table: ``name``, or ``schema.name`` (in ClickHouse, ``database.name``), in its exact letter case. Templated.
        allow_mass_change: ``True``, or a list of cabinets, to load an answer that wipes most of the stored days or
            their prices, or a new token that brings back no stored record. Templated.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
            A stricter setting also applies to the days that are stored already.
    """

    template_fields: Sequence[str] = (*CianRangeOperator.template_fields, "table", "allow_mass_change")
    _count_names: Sequence[str] = ("days", "rows", "stale_days")

    def __init__(
        self,
        *,
        table: str,
        allow_mass_change: bool | str | Sequence[str | int] = False,
        phones: str = "keep",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.allow_mass_change = allow_mass_change
        self.phones = checked_mode(phones)

    def _load(
        self, day_range: DayRange, destination: Destination, run: RunInfo, context: Mapping[str, Any]
    ) -> list[Receipt]:
        def push_what_was_delivered(receipts: list[Receipt]) -> None:
            self._push(context, "return_value", self._add_up(receipts))

        return self._collect(day_range, destination, run, before_failing=push_what_was_delivered)

    def _report(self, receipts: Sequence[Receipt]) -> dict[str, int]:
        """Log the task's result, and return it."""
        counts = self._add_up(receipts)
        self.log.info("Loaded %s: %s", self.table, counts)
        if counts["stale_days"]:
            self.log.warning("%d days were left alone: a run that began later has loaded them", counts["stale_days"])
        return counts

    def _add_up(self, receipts: Sequence[Receipt]) -> dict[str, int]:
        counts = Counter(dict.fromkeys(self._count_names, 0))
        for receipt in receipts:
            counts.update(receipt.result, days=1, rows=receipt.rows)
        return dict(counts)
