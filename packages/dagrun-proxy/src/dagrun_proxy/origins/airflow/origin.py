"""The origin's side of the contract. The reading is in `changes` and `partitions`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dag, find_dags
from dagrun_proxy.hooks.narrowing import Faults
from dagrun_proxy.models import (
    FetchRunsRequest,
    PartitionRange,
    Problem,
    Subscription,
)
from dagrun_proxy.origins.airflow.changes import ChangeReader
from dagrun_proxy.origins.airflow.followed import dag_ids_of, split_by_kind, task_id_of
from dagrun_proxy.origins.airflow.missing_dags import missing_dags
from dagrun_proxy.origins.airflow.missing_tasks import MissingTaskFinder
from dagrun_proxy.origins.airflow.partitions import read_partitions
from dagrun_proxy.origins.airflow.runs import RunReader
from dagrun_proxy.origins.airflow.task_changes import Settled
from dagrun_proxy.origins.shared import Answer, SchedulerOrigin, blame, subscriptions_of

_DAG_ID = re.compile(r"(?!\.+$)[\w.-]+")


class AirflowOrigin(SchedulerOrigin):
    """Reads DAG runs, or one task with `origin_options={"task_id": ...}`."""

    def __init__(self, conn_id: str) -> None:
        self.hook = AirflowApiHook(conn_id)
        self._settled: Settled = set()
        self._is_the_target: bool | None = None

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        if not _DAG_ID.fullmatch(subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a DAG id, not {subscription.origin_job_id!r}")
        task_id_of(subscription)

    def close(self) -> None:
        self.hook.close()

    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        problems = list(missing_dags(self.hook, subscriptions))
        yield from problems
        missing = {problem.alias for problem in problems}
        _, of_tasks = split_by_kind(each for each in subscriptions if each.alias not in missing)
        try:
            yield from MissingTaskFinder(self.hook).among(of_tasks)
        except AirflowApiError as error:  # tasks need a permission that DAG runs do not
            yield from blame(of_tasks, error)

    def paused_jobs(self, subscriptions: Sequence[Subscription]) -> set[str]:
        dags = find_dags(self.hook, dag_ids_of(subscriptions))
        return {dag.dag_id for dag in dags.values() if dag.is_paused}

    def fetch_changes(self, request: FetchRunsRequest) -> Answer:
        faults = Faults(dag_ids_of(request.subscriptions))
        reader = ChangeReader(RunReader(self.hook, request.page_size, faults), request, self._settled)
        yield from reader.read()
        yield from _problems_in(faults, request.subscriptions)
        self._settled = reader.settled

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Answer:
        faults = Faults()
        yield from read_partitions(RunReader(self.hook, page_size, faults), ranges)
        yield from _problems_in(faults, subscriptions_of(ranges))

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
        dag = find_dag(self.hook, dag_id)
        if dag is None or proxy_parsed_at is None:
            return None
        # One cluster can have two addresses, but two DAGs are never parsed in the same microsecond.
        return dag.last_parsed_time == proxy_parsed_at


def _problems_in(faults: Faults, subscriptions: Iterable[Subscription]) -> Iterator[Problem]:
    for subscription in subscriptions:
        if reason := faults.reasons.get(subscription.origin_job_id):
            yield Problem("source", subscription.alias, reason)
