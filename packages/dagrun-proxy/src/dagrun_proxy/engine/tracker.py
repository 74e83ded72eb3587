"""Collections that remember: they read from each alias's mark, and move it."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from datetime import datetime

from dagrun_proxy.engine import variables
from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import collect
from dagrun_proxy.engine.marks import Entry, Marks, announcement_starts, distrusted_aliases, format_marks, parse_marks
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.resync import is_this_hour, resync
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.window import SETTLING_TIME, Coverage


def load_marks(task: CollectorTask) -> dict[str, Entry]:
    return parse_marks(variables.read_variable(task.marks_key), task.marks_key)


class Tracker:
    """Keeps one collector task's marks.

    Args:
        last_success: Tells up to when the collector's previous successful DAG run had read, if it had one.
    """

    def __init__(self, sides: Sides, task: CollectorTask, last_success: Callable[[], datetime | None]) -> None:
        self._sides = sides
        self._settings = sides.settings
        self._task = task
        self._last_success = last_success
        self.marks: Marks = {}

    def follow(self, coverage: Coverage) -> Report:
        """Deliver what has changed since each alias's mark."""
        self._take_up(coverage)
        used = {alias: self.marks[alias] for alias in self._settings.by_alias}
        assignment = Assignment(
            windows={alias: coverage.window(entry.mark) for alias, entry in used.items()},
            trusted=self._trusted(used, coverage.began),
            distrusted=distrusted_aliases(used, coverage.began),
            announce_from=announcement_starts(used),
            repairs_anywhere=True,
        )
        report = collect(self._sides, assignment)

        saved = self._reload()
        self._save(saved | {alias: _after(report, alias, used[alias], saved[alias], coverage) for alias in used})
        return report

    def resync(self, coverage: Coverage, *, leave_out: Set[str]) -> Iterator[Report]:
        """Compare the time before `coverage` for the aliases that are due, and yield each slice's report."""
        now = coverage.began
        aliases = [alias for alias in self._settings.by_alias if alias not in leave_out]
        due = {alias: self.marks[alias] for alias in aliases if not is_this_hour(self.marks[alias].resynced, now)}
        if not due or not self._settings.resync:
            return

        failed: set[str] = set()
        for report in resync(self._sides, due, since=now - self._settings.resync, until=coverage.start):
            failed |= report.failed_aliases
            yield report
        saved = self._reload()
        self._save(saved | {alias: replace(saved[alias], resynced=now) for alias in due.keys() - failed})

    def _take_up(self, coverage: Coverage) -> None:
        """Load the marks. A new alias's is saved before any reading, so that a failed first try leaves no hole."""
        self.marks = stored = load_marks(self._task)
        first_mark = coverage.first_mark()
        first_seen = coverage.began
        # Airflow's API server reports a Variable as missing when its own database fails to answer.
        if not stored and (last_success := self._last_success()):
            first_mark = min(first_mark, last_success - SETTLING_TIME)
            first_seen = min(first_seen, last_success)

        marks = dict(stored)
        for alias, subscription in self._settings.by_alias.items():
            entry = stored.get(alias) or Entry(first_mark)
            marks[alias] = entry.following(subscription, self._settings, first_seen)
        if marks != stored:
            self._save(marks)

    def _trusted(self, marks: Marks, now: datetime) -> set[str]:
        if not self._settings.resync:
            return set()  # nothing would repair the time for which a job was unreadable between two checks
        return {alias for alias, entry in marks.items() if is_this_hour(entry.checked, now)}

    def _reload(self) -> dict[str, Entry]:
        """A person, or another collection, may have changed the marks meanwhile."""
        return {**self.marks, **load_marks(self._task)}

    def _save(self, marks: Marks) -> None:
        variables.write_variable(self._task.marks_key, format_marks(marks), f"dagrun-proxy marks of {self._task.name}")
        self.marks = marks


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
