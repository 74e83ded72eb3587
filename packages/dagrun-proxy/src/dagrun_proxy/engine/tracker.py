"""Collections that remember: they read from each alias's mark, and move it."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from datetime import datetime

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import collect
from dagrun_proxy.engine.mark_store import MarkStore
from dagrun_proxy.engine.marks import Entry, Marks, announcement_starts, distrusted_aliases
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.resync import resync
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.target.announcements import announcing_since
from dagrun_proxy.engine.window import SETTLING_TIME, Coverage, is_this_hour


class Tracker:
    """`last_success` tells up to when the collector's previous successful DAG run had read, if it had one."""

    def __init__(self, sides: Sides, store: MarkStore, last_success: Callable[[], datetime | None]) -> None:
        self._sides = sides
        self._settings = sides.settings
        self._store = store
        self._last_success = last_success

    def follow(self, coverage: Coverage) -> Report:
        """Deliver what has changed since each alias's mark."""
        used = self._current_entries(coverage)
        assignment = Assignment(
            windows={alias: coverage.window(entry.mark) for alias, entry in used.items()},
            trusted=self._trusted(used, coverage.began),
            distrusted=distrusted_aliases(used, coverage.began),
            announce_from=announcement_starts(used),
            repairs_anywhere=True,
        )
        report = collect(self._sides, assignment)

        saved = self._store.load()
        self._store.update({alias: _after(report, alias, used[alias], saved[alias], coverage) for alias in used})
        return report

    def resync(self, coverage: Coverage, *, leave_out: Set[str]) -> Iterator[Report]:
        """Compare the time before `coverage` for the aliases that are due, and yield each slice's report."""
        now = coverage.began
        marks = self._store.marks
        aliases = [alias for alias in self._settings.by_alias if alias not in leave_out]
        due = {alias: marks[alias] for alias in aliases if not is_this_hour(marks[alias].resynced, now)}
        if not due or not self._settings.resync:
            return

        failed: set[str] = set()
        for report in resync(self._sides, due, since=now - self._settings.resync, until=coverage.start):
            failed |= report.failed_aliases
            self._amend(report.proxies.untagged, untagged=now, checked=None)
            yield report
        self._amend(due.keys() - failed, resynced=now)

    def _current_entries(self, coverage: Coverage) -> Marks:
        """A new alias's entry is saved before any reading, so that a failed first try leaves no hole."""
        stored = self._store.load()
        new = self._new_entries(self._settings.by_alias.keys() - stored.keys(), coverage, is_first=not stored)
        entries = {}
        for alias, subscription in self._settings.by_alias.items():
            entry = stored.get(alias) or new[alias]
            entries[alias] = entry.following(subscription, self._settings, first_seen=coverage.began)
        if any(entry != stored.get(alias) for alias, entry in entries.items()):
            self._store.update(entries)
        return entries

    def _new_entries(self, aliases: Set[str], coverage: Coverage, *, is_first: bool) -> Marks:
        """A collector without marks may be an old one: it was renamed, or Airflow failed to find its Variable."""
        mark = coverage.first_mark()
        if is_first and (last_success := self._last_success()):
            mark = min(mark, last_success - SETTLING_TIME)

        with_asset = {alias for alias in aliases if self._settings.by_alias[alias].asset}
        since = {}
        if with_asset:
            since = announcing_since(self._sides.hook, with_asset, coverage.began, self._settings.page_size)
        entries = {}
        for alias in aliases:
            first_seen = since.get(alias, coverage.began)
            entries[alias] = Entry(mark).following(self._settings.by_alias[alias], self._settings, first_seen)
        return entries

    def _trusted(self, marks: Marks, now: datetime) -> set[str]:
        if not self._settings.resync:
            return set()  # nothing would repair the time for which a job was unreadable between two checks
        return {alias for alias, entry in marks.items() if is_this_hour(entry.checked, now)}

    def _amend(self, aliases: Set[str], **times: datetime | None) -> None:
        if aliases:
            saved = self._store.load()
            self._store.update({alias: replace(saved[alias], **times) for alias in aliases})  # type: ignore[arg-type]


def _after(report: Report, alias: str, used: Entry, saved: Entry, coverage: Coverage) -> Entry:
    """Return an alias's entry after a collection that began with `used`, given the one that is `saved` now."""
    if alias not in report.failed_aliases:
        checked = coverage.began if alias in report.checked else saved.checked
        return replace(saved, mark=coverage.next_mark(used.mark, saved.mark), checked=checked)

    held = replace(saved, checked=None)
    if alias in report.proxies.untagged:
        held = replace(held, untagged=coverage.began)
    if alias in report.missing_jobs and saved.checked:
        # A job that may not be read looks like one without runs, so nothing since its last check can be relied on.
        held = replace(held, mark=min(saved.mark, saved.checked - SETTLING_TIME))
    return held
