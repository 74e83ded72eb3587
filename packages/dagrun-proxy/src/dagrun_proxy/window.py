"""What one collection covers, and where it leaves each alias's mark. Pure."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from croniter import croniter  # type: ignore[import-untyped,unused-ignore]
from pendulum import instance

from dagrun_proxy.models import ObservationWindow, utc

SETTLING_TIME = timedelta(minutes=5)
"""A mark stays this far behind the clock: sources commit late, and their clocks may be slow."""
READING_LIFE = timedelta(minutes=2)
"""No write rests on an older reading of the source. So a change that a write missed is still ahead of every mark."""


@dataclass(frozen=True)
class Coverage:
    """The time that a collector's run answers for by itself.

    Attributes:
        start: The start of its interval, or one schedule period before its end.
        end: The end of its interval. `None` for an open-ended load.
        lookback: How much further back every window reaches.
        began: When reading began.
    """

    start: datetime
    end: datetime | None
    lookback: timedelta
    began: datetime

    def window(self, mark: datetime | None) -> ObservationWindow:
        return ObservationWindow(min(self.start, mark or self.start) - self.lookback, self.end)

    def first_mark(self) -> datetime:
        """Return the mark of a new alias. Saved before reading, so a failed first collection leaves no hole."""
        return min(self.start, self.began)

    def next_mark(self, read_from: datetime, saved: datetime) -> datetime:
        """Return the mark of an alias that was fully delivered, given the one used and the one saved now."""
        if saved < min(read_from, self.start):
            return saved  # someone set it back meanwhile, to time that was not read
        # This may undo the advance of a collection that overtook this one. It must: this one may since have
        # written something stale, which only reading that time again repairs.
        return min(max(saved, self.end or self.began), self.began - SETTLING_TIME)


def period_before(moment: datetime, timetable: object) -> timedelta | None:
    """Return the length of a cron or timedelta schedule's latest period. `None` for any other schedule."""

    def setting(name: str) -> Any:
        # Timetables offer no public way to look back, and before Airflow 3.2 no public settings either.
        return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)

    if delta := setting("delta"):
        return moment - utc(moment - delta)
    if expression := setting("expression"):
        local = instance(moment + timedelta(seconds=1)).in_timezone(setting("timezone"))
        # By the wall clock, because croniter before 6.1 is an hour out after a change of the clocks.
        firings = croniter(expression, datetime.combine(local.date(), local.time()))
        last, before = (firings.get_prev(datetime).replace(tzinfo=local.tzinfo) for _ in range(2))
        return max(utc(last.replace(fold=one)) - utc(before.replace(fold=other)) for one in (0, 1) for other in (0, 1))
    return max(filter(None, (period_before(moment, each) for each in setting("timetables") or ())), default=None)
