"""One stay of a scheduled collector on a worker: deliver what is new, resync if that is due, and leave notes."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from dagrun_proxy.engine import variables
from dagrun_proxy.engine.mark_store import MarkStore
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.tracker import Tracker
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.watch import Glance, glance
from dagrun_proxy.engine.window import Coverage, is_this_hour
from dagrun_proxy.errors import describe
from dagrun_proxy.operators.tally import Tally
from dagrun_proxy.status.notes import Notebook

log = logging.getLogger(__name__)


class Shift:
    """Updates `tally` as the work goes on.

    Attributes:
        known: What the source showed just before the latest round, for the trigger to compare with.
    """

    def __init__(
        self, sides: Sides, task: CollectorTask, tally: Tally, last_success: Callable[[], datetime | None]
    ) -> None:
        self._sides = sides
        self._task = task
        self._tally = tally
        self._store = MarkStore(task)
        self._tracker = Tracker(sides, self._store, last_success)
        self._notebook = Notebook(task, sides.settings, variables.read_variable(task.notes_key))
        self.known = Glance([], set())

    def work(self, coverage: Coverage, watch_every: timedelta | None, *, may_resync: bool) -> None:
        """`watch_every` is how often a watching collector looks at the source, and `None` for any other."""
        report = self._round(coverage, is_watching=watch_every is not None)
        if may_resync:
            self._resync(coverage, report, watch_every)
        notes = self._notebook.close(self._store.marks, self._tally.all_problems, coverage.began)
        variables.write_variable(self._task.notes_key, notes, f"dagrun-proxy notes of {self._task.name}")

    def _round(self, coverage: Coverage, *, is_watching: bool) -> Report:
        if is_watching:
            # Before the collection, so that whatever the trigger is told to regard as known has been dealt with.
            self.known = glance(self._sides, leave_out=self._tally.unread)
        report = self._tracker.follow(coverage)
        self._tally.add_round(report)
        self._notebook.record(report)
        log_report(report)
        return report

    def _resync(self, coverage: Coverage, latest: Report, watch_every: timedelta | None) -> None:
        if not is_this_hour(self._tally.resync_began, coverage.began):
            self._tally.begin_resync(coverage.began)
        # A failed resync stays due. Repeating it in every round of a watch would slow the other aliases.
        failed_before = {problem.alias for problem in self._tally.resync_problems}
        leave_out = failed_before | self._tally.unread | latest.proxies.refused
        for part in self._tracker.resync(coverage, leave_out=leave_out):
            self._tally.add_resync_slice(part)
            self._notebook.record(part)
            now = datetime.now(UTC)
            if watch_every and now - latest.reading.began > watch_every:
                latest = self._round(Coverage.since_the_marks(now), is_watching=True)


def log_report(report: Report) -> None:
    for run in report.reading.dateless:
        log.warning("%s: skipped source run %r, which has no date", run.subscription_alias, run.source_run_id)
    for alias in report.proxies.paused:
        log.warning("%s: the proxy is paused, so its runs release nobody until it is unpaused", alias)
    for line in describe(report.problems):
        log.error("%s", line)
    log.info("Counts: %s", report.counts)
