"""Compare the last few days on both sides, to repair whatever following the changes has missed."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import collect
from dagrun_proxy.engine.marks import Marks, announcement_starts
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.models import ObservationWindow

# A slice holds about this many runs, so that memory stays small and a watching collector can look up in between.
_RUNS_IN_A_SLICE = 2000
_FIRST_SLICE = timedelta(hours=1)
_SHORTEST_SLICE = timedelta(minutes=10)
_FASTEST_GROWTH = 16


def resync(sides: Sides, due: Marks, since: datetime, until: datetime) -> Iterator[Report]:
    """Collect the completion times from `since` to `until` for these aliases, and yield each slice's report."""
    base = Assignment({}, trusted=due.keys(), announce_from=announcement_starts(due), skips_before_start=True)
    repeated = [alias for alias, entry in due.items() if entry.resynced]
    yield from _in_slices(sides, base, repeated, since, until)
    # Synthesis invents releases, so it does not follow at once from a new or edited subscription.
    first_time = [alias for alias, entry in due.items() if not entry.resynced]
    yield from _in_slices(sides, replace(base, synthesises=False, after_an_edit=True), first_time, since, until)


def _in_slices(sides: Sides, base: Assignment, aliases: list[str], since: datetime, end: datetime) -> Iterator[Report]:
    """The newest slice comes first, since that is where consumers are likeliest to be waiting."""
    length = _FIRST_SLICE
    while aliases and end > since:
        start = max(end - length, since)
        report = collect(sides, replace(base, windows=dict.fromkeys(aliases, ObservationWindow(start, end))))
        yield report

        hopeless = report.reading.unread_aliases | report.proxies.refused
        aliases = [alias for alias in aliases if alias not in hopeless]
        growth = min(_RUNS_IN_A_SLICE / max(report.counts["observed"], 1), _FASTEST_GROWTH)
        length = max(length * growth, _SHORTEST_SLICE)
        end = start
