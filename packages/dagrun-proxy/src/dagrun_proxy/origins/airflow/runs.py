"""Find an Airflow source's DAG runs. Long listings are streamed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.hooks.listings import list_bare_runs
from dagrun_proxy.hooks.narrowing import Faults, may_be_a_bad_row
from dagrun_proxy.hooks.rows import BareRun
from dagrun_proxy.hooks.spans import EVER, TICK, points
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, PartitionRange, Span
from dagrun_proxy.origins.airflow.events import FINISHED_RUN

# A manual run takes the last complete interval, which a weekend or a holiday may leave days behind it.
_LEAST_MARGIN = timedelta(days=4)
_ANY_UTC_OFFSET = timedelta(days=1)


@dataclass(frozen=True)
class RunReader:
    hook: AirflowApiHook
    page_size: int
    faults: Faults

    def changed_in(self, window: ObservationWindow, dag_ids: set[str], *, by_hand: bool) -> Iterator[BareRun]:
        """Yield the runs that ended in the window, and the unfinished ones of any age.

        `by_hand` adds the runs, of every DAG, that a person gave a new state in the window.
        """
        # A cleared run has no end date, so only its state shows it.
        waiting = self._list("run_after", EVER, dag_ids=dag_ids, states=["queued", "running"])
        unfinished = {(run.dag_id, run.dag_run_id): run for run in waiting}
        listings = [self._list("end_date", [span_of(window)], dag_ids=dag_ids, states=FINISHED_RUN)]
        if by_hand:
            listings.append(self._list("run_after", EVER, state=FINISHED_RUN, **marked_by_hand_in(window)))
        for listing in listings:
            for run in listing:
                unfinished.pop((run.dag_id, run.dag_run_id), None)  # it finished between two requests
                yield run
        yield from unfinished.values()

    def listed_at(self, moments: Iterable[datetime | None], dag_ids: set[str]) -> Iterator[BareRun]:
        return self._list("run_after", points(moments), dag_ids=dag_ids)

    def due_in(self, ranges: Sequence[PartitionRange]) -> Iterator[BareRun]:
        """Yield the runs that may belong to these partitions, which go by `run_after`."""
        if self.hook.api_version == "v1":
            return self.dated_near(ranges)
        return self._list("run_after", [each.run_after_span for each in ranges], dag_ids=_dag_ids(ranges))

    def dated_near(self, ranges: Sequence[PartitionRange]) -> Iterator[BareRun]:
        """Yield the runs that may belong to these partitions. No API filters by data interval, so it finds more."""
        spans = []
        for partitions in ranges:
            first, last = partitions.run_after_span
            margin = _margin(partitions)
            spans.append((first - margin, last + margin))
            spans += points(partitions.logical_dates)
        return self._list("logical_date", spans, dag_ids=_dag_ids(ranges))

    def partitioned_near(self, ranges: Sequence[PartitionRange]) -> Iterator[BareRun]:
        """Yield the runs that have a partition date instead of a logical date. Each DAG must be asked alone."""
        if self.hook.api_version == "v1":
            return
        for dag in find_dags(self.hook, _dag_ids(ranges), inactive=True).values():
            if not dag.timetable_partitioned:
                continue
            try:
                runs = self._partitioned(dag.dag_id, ranges)
                yield from (run for run in runs if run.logical_date is None)
            except AirflowApiError as error:
                if not may_be_a_bad_row(error):
                    raise
                self.faults.add(dag.dag_id, error)

    def _partitioned(self, dag_id: str, ranges: Sequence[PartitionRange]) -> Iterator[BareRun]:
        its_own = [each for each in ranges if each.subscription.origin_job_id == dag_id]
        # The server takes whole days, in the time zone of the DAG's timetable.
        first = min(each.first for each in its_own) - _ANY_UTC_OFFSET
        last = max(each.last for each in its_own) + _ANY_UTC_OFFSET
        listing = list_bare_runs(
            self.hook, "run_after", dag_id=dag_id, partition_date_gte=first.date(), partition_date_lte=last.date()
        )
        return listing.stream(EVER, self.page_size)

    def _list(self, by: str, spans: Collection[Span], **filters: Any) -> Iterator[BareRun]:
        return list_bare_runs(self.hook, by, faults=self.faults, **filters).stream(spans, self.page_size)


def span_of(window: ObservationWindow) -> Span:
    end = window.end or END_OF_TIME
    return window.start, end - TICK


def updated_in(window: ObservationWindow) -> dict[str, Any]:
    first, last = span_of(window)
    return {"updated_at_gte": first, "updated_at_lte": last}


def marked_by_hand_in(window: ObservationWindow) -> dict[str, Any]:
    """Return the filters for rows that changed in the window, and kept an end date from before it."""
    return {**updated_in(window), "end_date_lte": window.start - TICK}


def _dag_ids(ranges: Iterable[PartitionRange]) -> set[str]:
    return {partitions.subscription.origin_job_id for partitions in ranges}


def _margin(partitions: PartitionRange) -> timedelta:
    """Return how far a run's logical date may lie from its partition."""
    if partitions.subscription.partition_by == "logical_date":
        return timedelta(0)
    return max(3 * partitions.interval, _LEAST_MARGIN)
