"""The period with which a workbook compares its own."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from ..._compat import AirflowException, AirflowFailException
from ...collection.days import ONE_DAY, DayRange, first_of_month
from ...collection.destination import DayReport, Destination
from .totals import Tally

log = logging.getLogger(__name__)


def period_before(period: DayRange) -> DayRange:
    """As many whole months before whole months, and otherwise as many days."""
    last = period.first - ONE_DAY
    is_whole_months = period.first.day == 1 and (period.last + ONE_DAY).day == 1
    if not is_whole_months:
        return DayRange(last - (period.last - period.first), last)
    months = {day[:7] for day in period.days}
    return DayRange(first_of_month(period.first, months_back=len(months)), last)


def fetch_previous(
    period: DayRange,
    collect: Callable[[DayRange, Destination], object],
    *,
    will_be_retried: bool = False,
    warn: Callable[[str], object] = log.warning,
) -> Tally | None:
    """The totals to compare with. The workbook is right without them, so it raises only if a retry may bring them."""
    before = period_before(period)
    tally = Tally(before.days)
    try:
        collect(before, TotalsOnly(tally))
    except AirflowException as error:
        if will_be_retried and not isinstance(error, AirflowFailException):
            raise
        warn(f"The workbook has no comparison with the previous period: {error}")
        return None
    return tally


class TotalsOnly(Destination):
    """Counts records, and keeps none."""

    def __init__(self, tally: Tally) -> None:
        self.key = None
        self._tally = tally
        self._lock = threading.Lock()

    def write(self, report: DayReport) -> None:
        for batch in report.with_constant("account_id", report.cabinet.name):
            with self._lock:
                self._tally.count(batch)
