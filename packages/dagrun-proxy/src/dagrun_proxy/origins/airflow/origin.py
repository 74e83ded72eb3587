"""The origin's side of the contract. The reading is in `runs` and `tasks`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dag, find_dags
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
from dagrun_proxy.origins.airflow.missing_tasks import MissingTaskFinder
from dagrun_proxy.origins.airflow.runs import RunReader, run_events
from dagrun_proxy.origins.airflow.tasks import TaskReader
from dagrun_proxy.origins.base import successes

Item = TypeVar("Item")

_DAG_ID = re.compile(r"(?!\.+$)[\w.-]+")


class AirflowOrigin:
    """Reads DAG runs, or one task with `origin_options={"task_id": ...}`."""

    reports_run_types = True
    can_be_watched = True
    watched_by_default = True

    def __init__(self, conn_id: str) -> None:
        self.hook = AirflowApiHook(conn_id)
        self._dags: dict[str, Dag] = {}
        self._missing_tasks = MissingTaskFinder(self.hook)
        self._is_the_target: bool | None = None

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        if not _DAG_ID.fullmatch(subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a DAG id, not {subscription.origin_job_id!r}")
        task_id_of(subscription)

    def close(self) -> None:
        self.hook.close()

    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        self._dags = find_dags(self.hook, dag_ids_of(subscriptions))
        readable = []
        for subscription in subscriptions:
            if subscription.origin_job_id in self._dags:
                readable.append(subscription)
            else:
                yield self._not_found(subscription)
        _, of_tasks = split_by_kind(readable)
        yield from _or_problems(of_tasks, self._missing_tasks.among(of_tasks))

    def paused_jobs(self, subscriptions: Sequence[Subscription]) -> set[str]:
        dags = find_dags(self.hook, dag_ids_of(subscriptions))
        return {dag.dag_id for dag in dags.values() if dag.is_paused}

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, chain(self.check_subscriptions(request.subscriptions), self.fetch_changes(request)))

    def fetch_changes(self, request: FetchRunsRequest) -> Iterator[ExternalRunEvent | Problem]:
        runs = RunReader(self.hook, request.page_size)
        dag_ids = dag_ids_of(request.subscriptions)
        unfinished = runs.unfinished(dag_ids)
        ended = runs.ended_in(request.window, dag_ids)
        of_dags, of_tasks = split_by_kind(request.subscriptions)
        if of_dags:
            marked = runs.marked_in(request.window)
            yield from run_events(self.hook, of_dags, unfinished + ended + marked)
        if of_tasks:
            tasks = TaskReader(self.hook, of_tasks, request.page_size)
            yield from _or_problems(of_tasks, tasks.changes(request.window, unfinished, ended, self._missing_tasks))

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Iterator[ExternalRunEvent]:
        subscriptions = {each.subscription.alias: each.subscription for each in ranges}
        of_dags, of_tasks = split_by_kind(subscriptions.values())
        runs = RunReader(self.hook, page_size).around(ranges)

        yield from _within(ranges, run_events(self.hook, of_dags, runs))
        runs_of_tasks = _within(ranges, run_events(self.hook, of_tasks, runs))
        yield from TaskReader(self.hook, of_tasks, page_size).with_task_states(runs_of_tasks)

    def is_own_source(self, subscription: Subscription, target_url: str, proxy_parsed_at: str | None) -> bool:
        if subscription.origin_job_id != subscription.alias:
            return False
        if self._is_the_target is None:
            try:
                self._is_the_target = self._compare_clusters(subscription.alias, target_url, proxy_parsed_at)
            except AirflowApiError:  # reading the source names this failure
                self._is_the_target = False
        return bool(self._is_the_target)

    def _compare_clusters(self, dag_id: str, target_url: str, proxy_parsed_at: str | None) -> bool | None:
        """Tell whether the source is the target cluster. `None` if this DAG cannot show it."""
        if self.hook.base_url == target_url:
            return True
        dag = self._dags.get(dag_id) or find_dag(self.hook, dag_id)
        if dag is None or proxy_parsed_at is None:
            return None
        # One cluster can have two addresses, but two DAGs are never parsed in the same microsecond.
        return dag.last_parsed_time == proxy_parsed_at

    def _not_found(self, subscription: Subscription) -> Problem:
        reason = (
            f"source DAG {subscription.origin_job_id!r} was not found on connection "
            f"{self.hook.conn_id!r}, or that user may not read it."
        )
        return Problem("source", subscription.alias, reason)


def _or_problems(of_tasks: Iterable[Subscription], answer: Iterable[Item]) -> Iterator[Item | Problem]:
    """Tasks need a permission that DAG runs do not, so a refusal concerns only their subscriptions."""
    try:
        yield from answer
    except AirflowApiError as error:
        for subscription in of_tasks:
            yield Problem("source", subscription.alias, str(error))


def _within(ranges: Sequence[PartitionRange], events: Iterable[ExternalRunEvent]) -> list[ExternalRunEvent]:
    subscriptions = {each.subscription.alias: each.subscription for each in ranges}
    wanted = Spans((each.first, each.last) for each in ranges)
    found = []
    for event in events:
        partition = subscriptions[event.subscription_alias].partition_of(event)
        if partition is not None and partition in wanted:
            found.append(event)
    return found
