"""One page of DAG runs or task instances, in the dialects of both API versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.models import Span

Page = tuple[Sequence[Any], int]
"""Some rows, and how many match."""


class Resource(NamedTuple):
    path: str
    page_type: type
    needs: Sequence[str]


@dataclass(frozen=True)
class Query:
    """`filters` go to the server. With `dag_ids` among them the batch call is used, and otherwise a plain GET."""

    hook: AirflowApiHook
    resource: Resource
    by: str
    filters: Mapping[str, Any]
    dag_id: str | None = None

    def where(self, **filters: Any) -> "Query":
        return replace(self, filters={**self.filters, **filters})

    def fetch(self, span: Span, limit: int, offset: int, *, retry: bool = True) -> Page:
        """Only the batch call can filter by several DAGs, and only the plain GET by `updated_at`."""
        query = self._parameters(span)
        path = (dag_path(self.dag_id) if self.dag_id else "/dags/~") + self.resource.path
        request = partial(self.hook.request, into=self.resource.page_type, needs=self.resource.needs, retry=retry)
        if "dag_ids" not in query:
            page = request("GET", path, params=query | {"limit": limit, "offset": offset})
        elif query["dag_ids"]:
            page = request("POST", f"{path}/list", json=query | {"page_limit": limit, "page_offset": offset})
        else:
            return [], 0  # to the server, an empty list of DAGs means all of them
        return page.rows, page.total_entries

    def _parameters(self, span: Span) -> dict[str, Any]:
        first, last = span
        column = self.by
        if column != "end_date" and self.hook.api_version == "v1":
            column = "execution_date"
        # Airflow 2 puts rows that share a time in no fixed order, so those are sorted by id.
        order = "id" if first == last else column
        given = {"order_by": order, f"{column}_gte": first, f"{column}_lte": last, **self.filters}
        return {key: _as_json(value) for key, value in given.items() if value is not None}


def _as_json(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, set):
        return sorted(value)
    return value
