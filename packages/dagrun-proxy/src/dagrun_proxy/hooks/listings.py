"""Listings of DAG runs and task instances, in the dialects of both API versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.paging import Listing
from dagrun_proxy.hooks.permissions import READ_RUNS, READ_TASKS
from dagrun_proxy.hooks.rows import Run, RunPage, TaskInstance, TaskInstancePage
from dagrun_proxy.models import Span


class _Resource(NamedTuple):
    path: str
    page_type: type[RunPage] | type[TaskInstancePage]
    needs: Sequence[str]


_RUNS = _Resource("/dags/~/dagRuns", RunPage, READ_RUNS)
_TASK_INSTANCES = _Resource("/dags/~/dagRuns/~/taskInstances", TaskInstancePage, READ_TASKS)


def list_runs(hook: AirflowApiHook, by: str, **filters: Any) -> Listing[Run]:
    """Return a listing of DAG runs, paged on the column `by`: `end_date` or `logical_date`."""
    query = _Query(hook, _RUNS, by, filters)
    return Listing(query.fetch, attrgetter(by), attrgetter("dag_id", "dag_run_id"))


def list_task_instances(hook: AirflowApiHook, by: str, **filters: Any) -> Listing[TaskInstance]:
    """Return a listing of task instances, paged on the column `by`: `end_date` or `logical_date`."""
    # Airflow 2 cannot sort them, and Airflow 3's batch call cannot sort them by logical date.
    can_sort = hook.api_version == "v2" and (by == "end_date" or "dag_ids" not in filters)
    if not can_sort:
        filters = {"order_by": None, **filters}
    query = _Query(hook, _TASK_INSTANCES, by, filters)
    identity = attrgetter("dag_id", "dag_run_id", "task_id", "map_index", "id")
    return Listing(query.fetch, attrgetter(by), identity, ordered=can_sort)


@dataclass(frozen=True)
class _Query:
    hook: AirflowApiHook
    resource: _Resource
    by: str
    filters: Mapping[str, Any]

    def fetch(self, span: Span, limit: int, offset: int) -> tuple[Sequence[Any], int]:
        """Only the batch call can filter by DAG, and only the plain GET by `updated_at`."""
        query = self._parameters(span)
        request = partial(self.hook.request, into=self.resource.page_type, needs=self.resource.needs)
        if "dag_ids" not in query:
            page = request("GET", self.resource.path, params=query | {"limit": limit, "offset": offset})
        elif query["dag_ids"]:
            body = query | {"page_limit": limit, "page_offset": offset}
            page = request("POST", f"{self.resource.path}/list", json=body)
        else:
            return [], 0  # to the server, an empty list of DAGs means all of them
        return page.rows, page.total_entries

    def _parameters(self, span: Span) -> dict[str, Any]:
        first, last = span
        column = self.by
        if column == "logical_date" and self.hook.api_version == "v1":
            column = "execution_date"
        # Airflow 2 puts rows that share a time in no fixed order, so those are sorted by id.
        order = "id" if first == last else column
        given = {"order_by": order, f"{column}_gte": first, f"{column}_lte": last, **self.filters}
        return {key: _as_json(value) for key, value in given.items() if value is not None}


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, set):
        return sorted(value)
    return value
