"""What a cluster stores about its proxies and collectors. It is all that can be known without asking the source."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from dagrun_proxy.status.cells import Attention
from dagrun_proxy.status.notes import Notes

LATE_AFTER = timedelta(minutes=15)


class Notice(NamedTuple):
    """A sentence about a collector, an alias or a sensor."""

    text: str
    attention: Attention = Attention.NEEDED


class StoredDag(NamedTuple):
    """`due_at` is when the scheduler is to create its next run."""

    is_proxy: bool
    is_paused: bool
    due_at: datetime | None = None


class StoredRun(NamedTuple):
    """A proxy DAG's run, and the state of its one task. `conf` is JSON. `task_id` is read only for a sensor's dates."""

    run_id: str
    state: str
    task_state: str | None
    queued_at: datetime | None
    conf: str | None
    note: str | None
    task_id: str | None = None


@dataclass(frozen=True)
class StoredCollector:
    """A collector task that still exists.

    Attributes:
        failed_at: When the task last failed.
        is_stalled: Whether a run has been due for longer than `LATE_AFTER`, with no collection in that time.
        is_visible: Whether the viewer may read its DAG, and so its name and what it reported.
    """

    notes: Notes
    dag: StoredDag
    failed_at: datetime | None = None
    is_stalled: bool = False
    is_visible: bool = True

    def notices(self, now: datetime) -> list[Notice]:
        """Return what keeps it from collecting at all."""
        if self.dag.is_paused:
            return [Notice("The collector is paused, so nothing new is delivered.")]
        # A collection that reports problems fails too, just after it has left its notes.
        if self.failed_at and self.failed_at > self.notes.collected_at and not self.notes.problems:
            return [Notice("The collector failed before it could report. Its log has the cause.")]
        if self.is_stalled:
            return [Notice("The collector is not collecting, though a run was due. Look at its latest run.")]
        if self.dag.due_at and now - self.dag.due_at > LATE_AFTER:
            return [Notice("The collector's next run is overdue.", Attention.WARNING)]
        return []
