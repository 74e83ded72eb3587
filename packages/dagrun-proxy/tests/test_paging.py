from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagrun_proxy.hooks import paging
from dagrun_proxy.hooks.paging import Listing, ListingError

START = datetime(2026, 3, 1, tzinfo=UTC)


def at(tick):
    return START + timedelta(microseconds=tick)


class Table:
    """Rows of (time, id), listed by offset."""

    def __init__(self, ticks, clamp=10**6, ordered=True, between_requests=lambda table: None):
        self.rows = [(at(tick), number) for number, tick in enumerate(ticks)]
        self.requests = 0

        def fetch(span, limit, offset):
            between_requests(self)
            self.requests += 1
            rows = [row for row in (sorted(self.rows) if ordered else self.rows) if span[0] <= row[0] <= span[1]]
            return rows[offset : offset + min(limit, clamp)], len(rows)

        self.read = Listing(fetch, lambda row: row[0], lambda row: row[1], ordered).read


ticks = st.integers(0, 12)
sizes = st.integers(1, 6)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(ticks, max_size=40), st.lists(st.tuples(ticks, ticks), max_size=4), sizes, sizes, st.booleans())
def test_every_wanted_row_is_read_once(times, spans, page_size, clamp, ordered):
    table = Table(times, clamp, ordered)
    spans = [(at(first), at(last)) for first, last in spans]

    found = table.read(spans, page_size)

    assert sorted(found) == sorted(row for row in table.rows if any(a <= row[0] <= b for a, b in spans))


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 3), max_size=30), st.sets(st.integers(1, 12), max_size=3), sizes, sizes, st.booleans())
def test_a_row_that_leaves_hides_no_other(times, moments, page_size, clamp, ordered):
    def drop_the_first(table):
        if table.requests in moments and table.rows:
            table.rows.remove(min(table.rows))

    table = Table(times, clamp, ordered, drop_the_first)

    found = table.read([(at(0), at(3))], page_size)

    assert set(found) >= set(table.rows)


@pytest.mark.parametrize(("ordered", "most"), [(True, 11), (False, 45)])
def test_requests_grow_with_pages(ordered, most):
    table = Table(range(1000), ordered=ordered)
    assert len(table.read([(at(0), at(10**9))], 100)) == 1000
    assert table.requests <= most


def test_the_time_between_far_apart_spans_is_skipped():
    table = Table(range(10_000))
    assert len(table.read([(at(0), at(0)), (at(9000), at(9000))], 100)) == 2
    assert table.requests == 2


def test_a_tie_that_never_settles_is_an_error():
    table = Table([0] * 50, clamp=2, between_requests=lambda table: table.rows.pop())
    with pytest.raises(ListingError, match="kept changing"):
        table.read([(at(0), at(0))], 2)


def test_a_server_that_ignores_the_range_is_an_error():
    listing = Listing(lambda span, limit, offset: ([(at(1), 1), (at(2), 2)], 9), lambda row: row[0], lambda row: row)
    with pytest.raises(ListingError, match="ignores the time range"):
        listing.read([(at(0), at(9))], 2)


def test_an_oversized_listing_is_refused(monkeypatch):
    monkeypatch.setattr(paging, "MAX_ROWS", 50)
    table = Table(range(10_000))
    with pytest.raises(ListingError, match="may read 50 runs"):
        table.read([(at(0), at(10**9))], 20)
    assert table.requests <= 3
