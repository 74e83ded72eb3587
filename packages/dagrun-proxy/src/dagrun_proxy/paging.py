"""The one paging routine.

Offsets skip a row when an earlier one leaves the result between two pages. So a listing is paged on a time
column instead: each request asks for a range, and whatever its answer may lack is asked for again.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from dagrun_proxy.models import Span

Row = TypeVar("Row")

MAX_ROWS = 500_000
TICK = timedelta(microseconds=1)
_PASSES_OVER_A_TIE = 5


class ListingError(RuntimeError):
    """A listing cannot be read completely."""


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ListingError(
            f"one collection may read {MAX_ROWS:,} runs, and there are more. Load the history in pieces with "
            "`dagrun-proxy sync --since ... --until ...`, then move the mark forward"
        )


class Spans:
    """A set of moments, as sorted spans that do not overlap."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._firsts: list[datetime] = []
        self._lasts: list[datetime] = []
        for first, last in sorted(span for span in spans if span[0] <= span[1]):
            if self._lasts and first <= self._lasts[-1]:
                self._lasts[-1] = max(self._lasts[-1], last)
            else:
                self._firsts.append(first)
                self._lasts.append(last)

    def __contains__(self, moment: datetime) -> bool:
        index = bisect_left(self._lasts, moment)
        return index < len(self._lasts) and self._firsts[index] <= moment

    def narrow(self, first: datetime, last: datetime) -> Span | None:
        """Cut the unwanted time off both ends of a range. `None` if nothing is left."""
        low, high = bisect_left(self._lasts, first), bisect_left(self._firsts, last + TICK) - 1
        if first > last or low > high:
            return None
        return max(first, self._firsts[low]), min(last, self._lasts[high])

    def hull(self) -> Span | None:
        return (self._firsts[0], self._lasts[-1]) if self._firsts else None


@dataclass(frozen=True)
class Listing(Generic[Row]):
    """A server's list of rows.

    Attributes:
        fetch: Takes a span, a limit and an offset. Returns rows, perhaps fewer than asked, and how many match.
        time_of: The column that spans apply to.
        id_of: What identifies a row.
        ordered: Whether the server sorts by the time column.
    """

    fetch: Callable[[Span, int, int], tuple[Sequence[Row], int]]
    time_of: Callable[[Row], datetime]
    id_of: Callable[[Row], Hashable]
    ordered: bool = True

    def read(self, spans: Iterable[Span], page_size: int) -> list[Row]:
        """Return every row within `spans` once. Spans share a request when one page holds them all."""
        wanted = Spans(spans)
        found: dict[Hashable, Row] = {}
        pending = [hull] if (hull := wanted.hull()) else []
        while pending:
            if not (span := wanted.narrow(*pending.pop())):
                continue
            first, last = span
            rows, total = self.fetch(span, page_size, 0)
            # The server counts before it lists, so a full page is never taken for the last.
            if total <= len(rows) != page_size or not rows:
                pass
            elif first == last:
                rows = self._read_tie(span, total)
            else:
                pending += reversed(self._remainder(span, sorted({self.time_of(row) for row in rows})))
            found.update((self.id_of(row), row) for row in rows if self.time_of(row) in wanted)
            check_size(len(found))
        return list(found.values())

    def _remainder(self, span: Span, times: Sequence[datetime]) -> list[Span]:
        """Return the parts of `span` that a partial answer with these distinct times leaves unknown."""
        first, last = span
        if times[0] < first or times[-1] > last:
            raise ListingError("the server ignores the time range that it is asked for")
        if len(times) == 1:
            before = [] if self.ordered else [(first, times[0] - TICK)]
            return [*before, (times[0], times[0]), (times[0] + TICK, last)]
        if self.ordered:
            return [(times[-1], last)]
        middle = times[(len(times) - 1) // 2]
        return [(first, middle), (middle + TICK, last)]

    def _read_tie(self, span: Span, total: int) -> list[Row]:
        """Read rows that share one time: in one large page, or by offset if the server clamps it."""
        for _ in range(_PASSES_OVER_A_TIE):
            check_size(total)
            found: dict[Hashable, Row] = {}
            expected, offset = total, 0
            while total == expected and offset < total:
                rows, total = self.fetch(span, expected + 1, offset)
                found.update((self.id_of(row), row) for row in rows)
                offset += len(rows) or total
            # Offsets are trusted only if no row came or went, and none was seen twice in another's place.
            if expected == total <= len(found):
                return list(found.values())
        raise ListingError(f"the rows at {span[0].isoformat()} kept changing while they were read")


def points(moments: Iterable[datetime | None]) -> list[Span]:
    return [(moment, moment) for moment in set(moments) if moment]
