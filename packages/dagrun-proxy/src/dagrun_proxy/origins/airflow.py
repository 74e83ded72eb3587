"""DAG runs, or one task's instances, of an Airflow 2 or 3 cluster."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.rows import Dag
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    Span,
    Subscription,
)
from dagrun_proxy.origins.airflow_runs import EVER, dag_ids, finished_in, run_events
from dagrun_proxy.origins.airflow_tasks import TaskReader, task_id_of
from dagrun_proxy.origins.base import successes
from dagrun_proxy.paging import Spans, points

_FINISHED_RUN = ["success", "failed"]
# A manual run takes the last complete interval, which a weekend or a holiday may leave days behind it.
_LEAST_BRACKET = timedelta(days=4)


class AirflowOrigin:
    """Reads DAG runs, or one task with `origin_options={"task_id": ...}`."""

    def __init__(self, conn_id: str) -> None:
        self.hook = AirflowApiHook(conn_id)
        self._dags: dict[str, Dag] = {}

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        if not re.fullmatch(r"(?!\.+$)[\w.-]+", subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a DAG id, not {subscription.origin_job_id!r}")
        task_id_of(subscription)

    def close(self) -> None:
        self.hook.close()

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, self.fetch_changes(request))

    def fetch_changes(self, request: FetchRunsRequest) -> Iterator[ExternalRunEvent | Problem]:
        self._dags |= self.hook.find_dags(dag_ids(request.subscriptions) - self._dags.keys())
        readable = []
        for subscription in request.subscriptions:
            if subscription.origin_job_id in self._dags:
                readable.append(subscription)
            else:
                yield Problem(
                    "source",
                    subscription.alias,
                    f"source DAG {subscription.origin_job_id!r} was not found on connection "
                    f"{self.hook.conn_id!r}, or that user may not read it.",
                )
        # A cleared run has no end date, so only its state gives it away.
        listing = self.hook.runs("logical_date", dag_ids=dag_ids(readable), states=["queued", "running"])
        unfinished = listing.read(EVER, request.page_size)
        of_dags, of_tasks = _by_kind(readable)
        if of_dags:
            for_dags = replace(request, subscriptions=of_dags)
            finished = finished_in(for_dags, self.hook.runs, _FINISHED_RUN, states=_FINISHED_RUN)
            yield from run_events(self.hook, of_dags, unfinished + finished)
        if of_tasks:
            try:
                yield from TaskReader(self.hook, of_tasks, request.page_size).changes(request, unfinished)
            except AirflowApiError as error:  # tasks need a permission that DAG runs do not
                yield from (Problem("source", subscription.alias, str(error)) for subscription in of_tasks)

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Iterator[ExternalRunEvent]:
        subscriptions = {each.subscription.alias: each.subscription for each in ranges}
        brackets = [span for each in ranges for span in _bracket(each)]
        runs = self.hook.runs("logical_date", dag_ids=dag_ids(subscriptions.values())).read(brackets, page_size)
        wanted = Spans((each.first, each.last) for each in ranges)

        def is_wanted(event: ExternalRunEvent) -> bool:
            partition = subscriptions[event.subscription_alias].partition_of(event)
            return partition is not None and partition in wanted

        of_dags, of_tasks = _by_kind(subscriptions.values())
        yield from filter(is_wanted, run_events(self.hook, of_dags, runs))
        with_tasks = list(filter(is_wanted, run_events(self.hook, of_tasks, runs)))
        yield from TaskReader(self.hook, of_tasks, page_size).within(with_tasks)

    def is_own_source(self, subscription: Subscription, target_url: str, proxy: Dag) -> bool:
        """Tell whether a subscription reads the very DAG that it writes to, under whatever address."""
        source = self._dags.get(subscription.origin_job_id)
        if source is None or source.dag_id != proxy.dag_id:
            return False
        parsed_together = bool(proxy.last_parsed_time) and source.last_parsed_time == proxy.last_parsed_time
        return parsed_together or self.hook.base_url == target_url


def _bracket(partitions: PartitionRange) -> list[Span]:
    """Return the logical dates that these partitions' runs may have, since no API filters by data interval."""
    exact = partitions.subscription.partition_by == "logical_date"
    margin = timedelta(0) if exact else max(3 * partitions.interval, _LEAST_BRACKET)
    return [(partitions.first - margin, partitions.last + margin), *points(partitions.logical_dates)]


def _by_kind(subscriptions: Collection[Subscription]) -> tuple[tuple[Subscription, ...], tuple[Subscription, ...]]:
    return tuple(each for each in subscriptions if not task_id_of(each)), tuple(filter(task_id_of, subscriptions))
