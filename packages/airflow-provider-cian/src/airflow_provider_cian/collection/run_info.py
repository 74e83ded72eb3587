"""What a collection needs to know about the task that runs it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime, timezone


@dataclass(frozen=True)
class RunInfo:
    """One try of one task in one DAG run."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 1
    has_retries_left: bool = False
    started_at: datetime | None = None
    """When the DAG run began, in UTC. Clearing a finished run moves it."""
    due_on: date | None = None
    """The run's date in Moscow, from which a lookback counts."""
    is_backfill: bool = False

    @property
    def key(self) -> tuple[str, str, str] | None:
        """What this run's tasks share state under. Run ids get reused, so without a start nothing is shared."""
        if self.started_at is None:
            return None
        return self.dag_id, self.run_id, self.started_at.isoformat()

    def snapshot_time(self) -> datetime:
        """What ranks this run's view of a day against another run's."""
        now = datetime.now(timezone.utc)
        if self.started_at is None:
            return now
        # Airflow 2's `dags test` starts a run at the date given, and a future one would outrank every later run.
        return min(self.started_at, now)
