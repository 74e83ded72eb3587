"""What the operators for many days and cabinets have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

from .._compat import BaseOperator
from ..collection.cabinets import choose_cabinets
from ..collection.collector import collect
from ..collection.days import DayRange, choose_range
from ..collection.destination import Destination, Receipt
from ..collection.run_info import RunInfo
from ..hooks import CianHook


class CianRangeOperator(BaseOperator):
    """The range parameters, all templated. Give ``date_from`` and ``date_to``, or one of the lookbacks.

    Cabinets are collected side by side, each at its full pace. A bad day or cabinet does not stop the
    others: the task fails at the end and lists them. Days that have not begun in Moscow are left out.

    Args:
        cian_conn_id: A connection of type Cian or HTTP.
        date_from: The first day, as ``YYYY-MM-DD``, ``DD.MM.YYYY`` or a ``date``.
        date_to: The last day, included. A range above ten years is refused.
        lookback_days: This many days, ending the day before the run's date in Moscow.
        lookback_months: From the first of the month this many months before the run's, to the day before the run.
        account_ids: Ids from the connection's Extra; ``"all"`` to read them when the task runs; or ``None``
            for the one cabinet whose token is in Password.
    """

    template_fields: Sequence[str] = (
        "cian_conn_id",
        "date_from",
        "date_to",
        "lookback_days",
        "lookback_months",
        "account_ids",
    )
    ui_color = "#d6e8ff"

    def __init__(
        self,
        *,
        cian_conn_id: str = CianHook.default_conn_name,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        lookback_days: int | str | None = None,
        lookback_months: int | str | None = None,
        account_ids: Sequence[str | int] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cian_conn_id = cian_conn_id
        self.date_from = date_from
        self.date_to = date_to
        self.lookback_days = lookback_days
        self.lookback_months = lookback_months
        self.account_ids = account_ids

    def _day_range(self, run: RunInfo) -> DayRange:
        return choose_range(
            run,
            date_from=self.date_from,
            date_to=self.date_to,
            lookback_days=self.lookback_days,
            lookback_months=self.lookback_months,
        )

    def _collect(
        self,
        day_range: DayRange,
        destination: Destination,
        run: RunInfo,
        before_failing: Callable[[list[Receipt]], None] | None = None,
    ) -> list[Receipt]:
        """If only some days are delivered, ``before_failing`` gets their receipts, and then the error is raised."""
        hooks = choose_cabinets(self.cian_conn_id, self.account_ids)
        self.log.info("Collecting %s to %s for %d cabinet(s)", day_range.first, day_range.last, len(hooks))
        delivered: list[Receipt] = []
        try:
            return collect(hooks, day_range, destination, run, on_delivery=delivered.append)
        except Exception:
            if before_failing is not None:
                before_failing(sorted(delivered, key=lambda receipt: (receipt.cabinet.name, receipt.date)))
            raise

    def _push(self, context: Mapping[str, Any], key: str, value: object) -> None:
        if "ti" in context and self.do_xcom_push:
            context["ti"].xcom_push(key=key, value=value)
