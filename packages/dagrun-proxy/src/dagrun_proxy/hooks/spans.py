"""Sets of moments, such as the dates at which runs are wanted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta

from dagrun_proxy.models import BEGINNING_OF_TIME, END_OF_TIME, Span

TICK = timedelta(microseconds=1)
"""The smallest step between two moments."""
EVER = [(BEGINNING_OF_TIME, END_OF_TIME)]


def points(moments: Iterable[datetime | None]) -> list[Span]:
    """Turn each moment into a span that holds it alone."""
    return [(moment, moment) for moment in set(moments) if moment]


class Spans:
    """A set of moments, kept as sorted spans that do not overlap."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._firsts: list[datetime] = []
        self._lasts: list[datetime] = []
        for first, last in sorted(spans):
            if first > last:
                continue
            if self._lasts and first <= self._lasts[-1]:
                self._lasts[-1] = max(self._lasts[-1], last)
            else:
                self._firsts.append(first)
                self._lasts.append(last)

    def __contains__(self, moment: datetime) -> bool:
        index = bisect_left(self._lasts, moment)
        return index < len(self._lasts) and self._firsts[index] <= moment

    def narrow(self, span: Span) -> Span | None:
        """Cut the time that is not in the set off both ends of `span`. `None` if nothing is left."""
        first, last = span
        earliest = bisect_left(self._lasts, first)
        latest = bisect_right(self._firsts, last) - 1
        if first > last or earliest > latest:
            return None
        return max(first, self._firsts[earliest]), min(last, self._lasts[latest])

    def hull(self) -> Span | None:
        """Return the shortest span that holds the whole set. `None` if the set is empty."""
        if not self._firsts:
            return None
        return self._firsts[0], self._lasts[-1]
