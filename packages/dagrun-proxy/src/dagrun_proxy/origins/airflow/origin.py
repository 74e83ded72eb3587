"""The origin's side of the contract. The reading is in `runs` and `tasks`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.hooks.rows import Dag
from dagrun_proxy.hooks.spans import Spans
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    Subscription,
)
from dagrun_proxy.origins.airflow.followed import dag_ids_of, split_by_kind, task_id_of
from dagrun_proxy.origins.airflow.runs import RunReader, run_events
from dagrun_proxy.origins.airflow.tasks import TaskReader
from dagrun_proxy.origins.base import successes

_DAG_ID = re.compile(r"(?!\.+$)[\w.-]+")


class AirflowOrigin:
    """Reads DAG runs, or one task with `origin_options={"task_id": ...}`."""

    reports_run_types = True

    def __init__(self, conn_id: str) -> None:
        self.hook = AirflowApiHook(conn_id)
        self._dags: dict[str, Dag] = {}

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        if not _DAG_ID.fullmatch(subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a DAG id, not {subscription.origin_job_id!r}")
        task_id_of(subscription)

    def close(self) -> None:
        self.hook.close()

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, self.fetch_changes(request))

    def fetch_changes(self, request: FetchRunsRequest) -> Iterator[ExternalRunEvent | Problem]:
        self._dags |= find_dags(self.hook, dag_ids_of(request.subscriptions) - self._dags.keys())
        readable = []
        for subscription in request.subscriptions:
            if subscription.origin_job_id in self._dags:
                readable.append(subscription)
            else:
                yield self._not_found(subscription)

        runs = RunReader(self.hook, request.page_size)
        unfinished = runs.unfinished(dag_ids_of(readable))
        of_dags, of_tasks = split_by_kind(readable)
        if of_dags:
            ended = runs.ended_in(request.window, dag_ids_of(of_dags))
            marked = runs.marked_in(request.window)
            yield from run_events(self.hook, of_dags, unfinished + ended + marked)
        if of_tasks:
            try:
                yield from TaskReader(self.hook, of_tasks, request.page_size).changes(request.window, unfinished)
            except AirflowApiError as error:  # tasks need a permission that DAG runs do not
                for subscription in of_tasks:
                    yield Problem("source", subscription.alias, str(error))

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Iterator[ExternalRunEvent]:
        subscriptions = {each.subscription.alias: each.subscription for each in ranges}
        of_dags, of_tasks = split_by_kind(subscriptions.values())
        runs = RunReader(self.hook, page_size).around(ranges)

        yield from _within(ranges, run_events(self.hook, of_dags, runs))
        runs_of_tasks = _within(ranges, run_events(self.hook, of_tasks, runs))
        yield from TaskReader(self.hook, of_tasks, page_size).with_task_states(runs_of_tasks)

    def is_own_source(self, subscription: Subscription, target_url: str, proxy_parsed_at: str | None) -> bool:
        source = self._dags.get(subscription.origin_job_id)
        if source is None or source.dag_id != subscription.alias:
            return False
        if self.hook.base_url == target_url:
            return True
        # One cluster can have two addresses, but two DAGs are never parsed in the same microsecond.
        return proxy_parsed_at is not None and source.last_parsed_time == proxy_parsed_at

    def _not_found(self, subscription: Subscription) -> Problem:
        reason = (
            f"source DAG {subscription.origin_job_id!r} was not found on connection "
            f"{self.hook.conn_id!r}, or that user may not read it."
        )
        return Problem("source", subscription.alias, reason)


def _within(ranges: Sequence[PartitionRange], events: Iterable[ExternalRunEvent]) -> list[ExternalRunEvent]:
    subscriptions = {each.subscription.alias: each.subscription for each in ranges}
    wanted = Spans((each.first, each.last) for each in ranges)
    found = []
    for event in events:
        partition = subscriptions[event.subscription_alias].partition_of(event)
        if partition is not None and partition in wanted:
            found.append(event)
    return found
