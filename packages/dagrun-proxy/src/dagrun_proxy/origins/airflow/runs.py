"""Find an Airflow source's DAG runs, and turn them into events."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_runs
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.hooks.spans import EVER, TICK, points
from dagrun_proxy.models import (
    END_OF_TIME,
    ExternalRunEvent,
    ObservationWindow,
    PartitionRange,
    RunState,
    Span,
    Subscription,
)

FINISHED_RUN = ["success", "failed"]
FINISHED_TASK = ["success", "failed", "upstream_failed", "skipped"]
# A manual run takes the last complete interval, which a weekend or a holiday may leave days behind it.
_LEAST_MARGIN = timedelta(days=4)


class RunReader:
    def __init__(self, hook: AirflowApiHook, page_size: int) -> None:
        self._hook = hook
        self._page_size = page_size

    def unfinished(self, dag_ids: set[str]) -> list[Run]:
        """List queued and running runs of any age. A cleared run has no end date, so only its state shows it."""
        listing = list_runs(self._hook, "logical_date", dag_ids=dag_ids, states=["queued", "running"])
        return listing.read(EVER, self._page_size)

    def ended_in(self, window: ObservationWindow, dag_ids: set[str]) -> list[Run]:
        listing = list_runs(self._hook, "end_date", dag_ids=dag_ids, states=FINISHED_RUN)
        return listing.read([span_of(window)], self._page_size)

    def marked_in(self, window: ObservationWindow) -> list[Run]:
        """List the runs, of every DAG, that a person gave a new state in the window."""
        listing = list_runs(self._hook, "logical_date", state=FINISHED_RUN, **marked_by_hand_in(window))
        return listing.read(EVER, self._page_size)

    def dated(self, spans: Iterable[Span], dag_ids: set[str]) -> list[Run]:
        """List the runs whose logical date lies within `spans`."""
        return list_runs(self._hook, "logical_date", dag_ids=dag_ids).read(spans, self._page_size)

    def around(self, ranges: Sequence[PartitionRange]) -> list[Run]:
        """List the runs that may belong to these partitions. No API filters by data interval, so it finds more."""
        spans = []
        for partitions in ranges:
            margin = _margin(partitions)
            spans.append((partitions.first - margin, partitions.last + margin))
            spans += points(partitions.logical_dates)
        return self.dated(spans, {partitions.subscription.origin_job_id for partitions in ranges})


def span_of(window: ObservationWindow) -> Span:
    end = window.end or END_OF_TIME
    return window.start, end - TICK


def marked_by_hand_in(window: ObservationWindow) -> dict[str, datetime]:
    """Return the filters for rows that changed in the window, and kept an end date from before it."""
    first, last = span_of(window)
    return {"updated_at_gte": first, "updated_at_lte": last, "end_date_lte": first - TICK}


def state_of(states: Collection[str | None]) -> RunState:
    """Return the state of a run, or of all the indexes of a task."""
    if not all(state in FINISHED_TASK for state in states):
        return RunState.UNFINISHED
    if all(state == "success" for state in states):
        return RunState.SUCCESS
    return RunState.FAILED


def run_events(
    hook: AirflowApiHook, subscriptions: Iterable[Subscription], runs: Iterable[Run]
) -> Iterator[ExternalRunEvent]:
    """Yield each run once for each subscription that follows its DAG."""
    followers = defaultdict(list)
    for subscription in subscriptions:
        followers[subscription.origin_job_id].append(subscription.alias)
    # A run that changed between two listings is in both, and the later one is right.
    latest = {(run.dag_id, run.dag_run_id): run for run in runs}
    now = datetime.now(UTC)
    for run in latest.values():
        for alias in followers.get(run.dag_id, ()):
            yield ExternalRunEvent(
                origin="airflow",
                subscription_alias=alias,
                origin_job_id=run.dag_id,
                source_run_id=run.dag_run_id,
                logical_date=run.logical_date,
                observed_at=run.end_date or now,
                data_interval_start=run.data_interval_start,
                data_interval_end=run.data_interval_end,
                metadata={"run_type": run.run_type},
                state=state_of([run.state]),
                run_type=run.run_type.replace("dataset", "asset"),
                url=hook.run_url(run.dag_id, run.dag_run_id),
            )


def _margin(partitions: PartitionRange) -> timedelta:
    """Return how far a run's logical date may lie from its partition."""
    if partitions.subscription.partition_by == "logical_date":
        return timedelta(0)
    return max(3 * partitions.interval, _LEAST_MARGIN)
