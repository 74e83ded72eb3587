"""What one collection covers, and where it leaves each alias's mark. Pure."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dagrun_proxy.models import ObservationWindow

SETTLING_TIME = timedelta(minutes=5)
"""A mark stays this far behind the clock: sources commit late, and their clocks may be slow."""
READING_LIFE = timedelta(minutes=2)
"""How long a reading of the source may be written on. It is below the settling time, so the next collection still
sees any change that came too late for this one."""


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

    @classmethod
    def since_the_marks(cls, now: datetime) -> "Coverage":
        """Return the coverage of a later round of a watch."""
        return cls(now - SETTLING_TIME, None, timedelta(0), now)

    def up_to_now(self) -> "Coverage":
        """Return the coverage of a watch's first round. It takes in all that a glance at the source can show."""
        return replace(self, start=min(self.start, self.began - SETTLING_TIME), end=None)

    def window(self, mark: datetime | None) -> ObservationWindow:
        start = self.start if mark is None else min(self.start, mark)
        return ObservationWindow(start - self.lookback, self.end)

    def first_mark(self) -> datetime:
        """Return the mark of a new alias."""
        return min(self.start, self.began)

    def next_mark(self, read_from: datetime, saved: datetime) -> datetime:
        """Return the mark of an alias that was fully delivered, given the one used and the one saved now."""
        if saved < min(read_from, self.start):
            return saved  # someone set it back meanwhile, to time that was not read
        read_to = self.end or self.began
        # If a later collection has overtaken this one, this sets its mark back, on purpose: this one may have
        # written something outdated since, and only reading that time again repairs it.
        return min(max(saved, read_to), self.began - SETTLING_TIME)


def is_this_hour(moment: datetime | None, now: datetime) -> bool:
    """Tell whether something that is done hourly by the clock has been done."""
    hour = now.replace(minute=0, second=0, microsecond=0)
    return moment is not None and hour <= moment < hour + timedelta(hours=1)
