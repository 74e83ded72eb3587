"""The one paging routine.

Offsets skip a row when an earlier one leaves the result between two pages. So a listing is paged on a time
column instead: each request asks for a span of time, and whatever its answer may lack is asked for again.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Generic, TypeVar

from dagrun_proxy.hooks.spans import TICK, Spans
from dagrun_proxy.models import END_OF_TIME, Span

Row = TypeVar("Row")

MAX_ROWS = 500_000
_PASSES_OVER_A_TIE = 5


class ListingError(RuntimeError):
    """A listing cannot be read completely."""


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ListingError(
            f"one collection may read {MAX_ROWS:,} runs, and there are more. Load the history in pieces with "
            "`dagrun-proxy sync --since ... --until ...`, then move the mark forward"
        )


def batches(items: Iterable[Row], size: int) -> Iterator[list[Row]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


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
        found: dict[Hashable, Row] = {}
        for rows, _ in self._pages(Spans(spans), page_size):
            for row in rows:
                found[self.id_of(row)] = row
            check_size(len(found))
        return list(found.values())

    def stream(self, spans: Iterable[Span], page_size: int) -> Iterator[Row]:
        """Yield every row within `spans`, a page at a time. A row comes twice only if its time changes meanwhile."""
        may_return: dict[Hashable, datetime] = {}
        count = 0
        for rows, unread_from in self._pages(Spans(spans), page_size):
            for row in rows:
                if self.id_of(row) not in may_return:
                    may_return[self.id_of(row)] = self.time_of(row)
                    count += 1
                    yield row
            check_size(count)
            may_return = {key: time for key, time in may_return.items() if time >= unread_from}

    def _pages(self, wanted: Spans, page_size: int) -> Iterator[tuple[list[Row], datetime]]:
        """Yield pages, which may overlap, each with the earliest moment that is still to be read."""
        everything = wanted.hull()
        pending = [everything] if everything else []
        while pending:
            span = wanted.narrow(pending.pop())
            if span is None:
                continue
            rows, unread = self._read_page(span, page_size)
            pending.extend(reversed(unread))  # so that the earliest is read next
            unread_from = min((first for first, _ in pending), default=END_OF_TIME)
            yield [row for row in rows if self.time_of(row) in wanted], unread_from

    def _read_page(self, span: Span, page_size: int) -> tuple[Sequence[Row], list[Span]]:
        """Return one page of a span's rows, and the parts of the span that are still to be read."""
        rows, total = self.fetch(span, page_size, 0)
        # Rows can arrive after the server has counted and before it lists, so a full page may not be the last.
        is_complete = total <= len(rows) and len(rows) != page_size
        if is_complete or not rows:
            return rows, []
        first, last = span
        if first == last:
            return self._read_tie(span, total), []
        return rows, self._unread_parts(span, rows)

    def _unread_parts(self, span: Span, rows: Sequence[Row]) -> list[Span]:
        first, last = span
        times = sorted({self.time_of(row) for row in rows})
        earliest, latest = times[0], times[-1]
        if earliest < first or latest > last:
            raise ListingError("the server ignores the time range that it is asked for")

        if earliest == latest:
            # Asking again from this moment would give the same page, so the moment gets a request of its own.
            tie_and_after = [(latest, latest), (latest + TICK, last)]
            if self.ordered:
                return tie_and_after
            return [(first, earliest - TICK), *tie_and_after]
        if self.ordered:
            return [(latest, last)]
        # An unsorted page may lack rows anywhere, so both halves are read again.
        middle = times[(len(times) - 1) // 2]
        return [(first, middle), (middle + TICK, last)]

    def _read_tie(self, moment: Span, total: int) -> list[Row]:
        """Read rows that share one time: in one large page, or by offset if the server limits its pages."""
        for _ in range(_PASSES_OVER_A_TIE):
            expected = total
            check_size(expected)
            rows, total = self._read_by_offset(moment, expected)
            # Offsets are trusted only if no row came or went, and none was seen twice in another's place.
            if total == expected and len(rows) >= expected:
                return rows
        raise ListingError(f"the rows at {moment[0].isoformat()} kept changing while they were read")

    def _read_by_offset(self, moment: Span, expected: int) -> tuple[list[Row], int]:
        """Return the distinct rows, and the server's latest count. Stop as soon as that count changes."""
        found: dict[Hashable, Row] = {}
        offset, total = 0, expected
        while offset < expected and total == expected:
            rows, total = self.fetch(moment, expected + 1, offset)
            if not rows:
                break
            for row in rows:
                found[self.id_of(row)] = row
            offset += len(rows)
        return list(found.values()), total
