"""Listings of DAG runs and task instances.

A listing is paged on the column `by`: `end_date`, `logical_date` or `run_after`. It never shows a row in which that
column is empty. Every run has a `run_after`; on Airflow 2 the logical date stands in for it.

`dag_ids` selects several DAGs and `dag_id` one. With `faults`, a DAG that fails a request is recorded there and left
out, instead of failing the whole listing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.hooks.narrowing import Faults, find_faulty_dags, may_be_a_bad_row
from dagrun_proxy.hooks.paging import Listing
from dagrun_proxy.hooks.permissions import READ_RUNS, READ_TASKS
from dagrun_proxy.hooks.queries import Page, Query, Resource
from dagrun_proxy.hooks.rows import BareRun, BareRunPage, Run, RunPage, TaskInstance, TaskInstancePage
from dagrun_proxy.models import BEGINNING_OF_TIME, Span

_RUNS = Resource("/dagRuns", RunPage, READ_RUNS)
_BARE_RUNS = Resource("/dagRuns", BareRunPage, READ_RUNS)
_TASK_INSTANCES = Resource("/dagRuns/~/taskInstances", TaskInstancePage, READ_TASKS)
_RUN_IDENTITY = attrgetter("dag_id", "dag_run_id")
_TASK_IDENTITY = attrgetter("dag_id", "dag_run_id", "task_id", "map_index", "id")


def list_runs(hook: AirflowApiHook, by: str, *, faults: Faults | None = None, **filters: Any) -> Listing[Run]:
    """Return a listing of DAG runs."""
    return _listing(Query(hook, _RUNS, by, filters), _RUN_IDENTITY, faults)


def list_bare_runs(
    hook: AirflowApiHook, by: str, *, faults: Faults | None = None, dag_id: str | None = None, **filters: Any
) -> Listing[BareRun]:
    """Return a listing of DAG runs without their conf."""
    return _listing(Query(hook, _BARE_RUNS, by, filters, dag_id), _RUN_IDENTITY, faults)


def list_task_instances(
    hook: AirflowApiHook, by: str, *, faults: Faults | None = None, **filters: Any
) -> Listing[TaskInstance]:
    """Return a listing of task instances."""
    # Airflow 2 cannot sort them, and Airflow 3's batch call cannot sort them by their run's dates.
    can_sort = hook.api_version == "v2" and (by == "end_date" or "dag_ids" not in filters)
    if not can_sort:
        filters = {"order_by": None, **filters}
    return _listing(Query(hook, _TASK_INSTANCES, by, filters), _TASK_IDENTITY, faults, ordered=can_sort)


def _listing(
    query: Query, identity: Callable[[Any], Any], faults: Faults | None, *, ordered: bool = True
) -> Listing[Any]:
    time_of = attrgetter("listed_at" if query.by == "run_after" else query.by)
    plain = Listing(query.fetch, time_of, identity, ordered)
    if faults is None:
        return plain
    tolerant = _Tolerant(query, plain, faults)
    return replace(plain, fetch=tolerant.fetch_batch if "dag_ids" in query.filters else tolerant.fetch_unfiltered)


@dataclass(frozen=True)
class _Tolerant:
    """Fetches a page without the DAGs that make it fail."""

    query: Query
    plain: Listing[Any]
    faults: Faults

    def fetch_batch(self, span: Span, limit: int, offset: int) -> Page:
        def attempt(dag_ids: list[str]) -> Page:
            return self.query.where(dag_ids=dag_ids).fetch(span, offset + limit, 0, retry=False)

        while True:
            dag_ids = set(self.query.filters["dag_ids"]) - self.faults.reasons.keys()
            try:
                return self.query.where(dag_ids=dag_ids).fetch(span, limit, offset)
            except AirflowApiError as error:
                faulty = self._unreadable(dag_ids, error) or find_faulty_dags(dag_ids, error, attempt)
                if not faulty:
                    raise
                for dag_id, failure in faulty.items():
                    self.faults.add(dag_id, failure)

    def fetch_unfiltered(self, span: Span, limit: int, offset: int) -> Page:
        """A plain GET lists one DAG or all of them. If all of them fail, each followed one is asked for."""
        try:
            return self.query.fetch(span, limit, offset)
        except AirflowApiError as error:
            if not may_be_a_bad_row(error):
                raise
        # This matches no row, so it fails only if the server itself does.
        self.query.fetch((BEGINNING_OF_TIME, BEGINNING_OF_TIME), 1, 0, retry=False)

        rows = []
        for dag_id in sorted(set(self.faults.followed) - self.faults.reasons.keys()):
            try:
                rows += replace(self.plain, fetch=replace(self.query, dag_id=dag_id).fetch).read([span], limit)
            except AirflowApiError as error:
                if not (may_be_a_bad_row(error) or error.status in (403, 404)):
                    raise
                self.faults.add(dag_id, error)
        return rows[offset:], len(rows)

    def _unreadable(self, dag_ids: set[str], error: AirflowApiError) -> dict[str, AirflowApiError]:
        """Airflow 2 refuses a whole batch of task instances if its user may not read one of the DAGs."""
        is_such_a_batch = self.query.resource is _TASK_INSTANCES and self.query.hook.api_version == "v1"
        if error.status != 403 or not is_such_a_batch:
            return {}
        readable = find_dags(self.query.hook, dag_ids, inactive=True)
        return dict.fromkeys(dag_ids - readable.keys(), error)
