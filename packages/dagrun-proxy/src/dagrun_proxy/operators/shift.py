"""One stay of a scheduled collector on a worker: deliver what is new, resync if that is due, and leave notes."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from dagrun_proxy.engine import variables
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.resync import is_this_hour
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.tracker import Tracker
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.watch import Sighting, glance
from dagrun_proxy.engine.window import Coverage
from dagrun_proxy.errors import describe
from dagrun_proxy.operators.tally import Tally
from dagrun_proxy.status.notes import Notebook

log = logging.getLogger(__name__)


class Shift:
    """`tally` is updated as the work goes on.

    Args:
        watch_every: How often a watching collector looks at the source. `None` if it is not watching.
    """

    def __init__(
        self,
        sides: Sides,
        task: CollectorTask,
        tally: Tally,
        last_success: Callable[[], datetime | None],
        watch_every: timedelta | None,
    ) -> None:
        self._sides = sides
        self._task = task
        self._tally = tally
        self._watch_every = watch_every
        self._tracker = Tracker(sides, task, last_success)
        self.known: list[Sighting] = []

    def work(self, coverage: Coverage, *, may_resync: bool) -> None:
        report = self._round(coverage)
        notebook = Notebook(self._task, self._sides.settings, variables.read_variable(self._task.notes_key))
        notebook.record(report)
        if may_resync and not is_this_hour(self._tally.resync_began, coverage.began):
            self._resync(coverage, report, notebook)
        notes = notebook.close(self._tracker.marks, self._tally.all_problems, coverage.began)
        variables.write_variable(self._task.notes_key, notes, f"dagrun-proxy notes of {self._task.name}")

    def _round(self, coverage: Coverage) -> Report:
        if self._watch_every:
            # Before the collection, so that whatever the trigger is told to regard as known has been dealt with.
            self.known = glance(self._sides).sightings
        report = self._tracker.follow(coverage)
        self._tally.add_round(report)
        log_report(report)
        return report

    def _resync(self, coverage: Coverage, latest: Report, notebook: Notebook) -> None:
        self._tally.begin_resync(coverage.began)
        for part in self._tracker.resync(coverage, leave_out=latest.reading.unread_aliases | latest.proxies.refused):
            self._tally.add_resync_slice(part)
            notebook.record(part)
            now = datetime.now(UTC)
            if self._watch_every and now - latest.reading.began > self._watch_every:
                latest = self._round(Coverage.since_the_marks(now))
                notebook.record(latest)


def log_report(report: Report) -> None:
    for run in report.reading.dateless:
        log.warning("%s: skipped source run %r, which has no date", run.subscription_alias, run.source_run_id)
    for alias in report.proxies.paused:
        log.warning("%s: the proxy is paused, so its runs release nobody until it is unpaused", alias)
    for line in describe(report.problems):
        log.error("%s", line)
    log.info("Counts: %s", report.counts)
