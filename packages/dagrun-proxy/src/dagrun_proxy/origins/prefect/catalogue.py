"""Prefect's flows and deployments. A run names them only by id."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import msgspec

from dagrun_proxy.hooks.paging import check_size
from dagrun_proxy.origins.prefect.api import PrefectApi
from dagrun_proxy.origins.prefect.runs import FlowRun

T = TypeVar("T")


class _Named(msgspec.Struct):
    id: str
    name: str


class _Schedule(msgspec.Struct):
    active: bool


class Deployment(_Named):
    flow_id: str
    paused: bool
    schedules: list[_Schedule]
    parameter_openapi_schema: dict[str, Any] | None = None

    @property
    def parameter_names(self) -> set[str]:
        schema = self.parameter_openapi_schema or {}
        return set(schema.get("properties", ()))

    @property
    def is_paused(self) -> bool:
        return self.paused or (bool(self.schedules) and not any(each.active for each in self.schedules))


class Catalogue:
    def __init__(self, api: PrefectApi) -> None:
        self._api = api
        # By id. A deleted deployment has `None`, so that it is not asked for again.
        self._names: dict[str, str | None] = {}

    def runs_by_job(self, runs: Collection[FlowRun]) -> dict[str, list[FlowRun]]:
        """File each run under `flow`, and under `flow/deployment` if it has one."""
        self._learn("flows", {run.flow_id for run in runs})
        self._learn("deployments", {run.deployment_id for run in runs if run.deployment_id})
        by_job: dict[str, list[FlowRun]] = {}
        for run in runs:
            if flow := self._names[run.flow_id]:
                by_job.setdefault(flow, []).append(run)
            if run.deployment_id and (deployment := self._names[run.deployment_id]):
                by_job.setdefault(f"{flow}/{deployment}", []).append(run)
        return by_job

    def jobs(self, flows: Collection[str]) -> dict[str, list[Deployment]]:
        """Return every flow, and every `flow/deployment` of `flows`, each with the deployments that run it."""
        flow_names = {flow.id: flow.name for flow in self._all("flows", {}, list[_Named])}
        jobs: dict[str, list[Deployment]] = {name: [] for name in flow_names.values()}
        for deployment in self._all("deployments", {"flows": {"name": {"any_": sorted(flows)}}}, list[Deployment]):
            if flow := flow_names.get(deployment.flow_id):
                jobs[flow].append(deployment)
                jobs[f"{flow}/{deployment.name}"] = [deployment]
        return jobs

    def _learn(self, kind: str, ids: set[str]) -> None:
        for page in self._api.in_pages(ids - self._names.keys()):
            rows = self._api.search(f"/{kind}/filter", {kind: {"id": {"any_": page}}}, list[_Named])
            self._names |= dict.fromkeys(page) | {row.id: row.name for row in rows}

    def _all(self, kind: str, filters: Mapping[str, object], into: type[list[T]]) -> list[T]:
        rows: list[T] = []
        while True:
            body = {**filters, "sort": "CREATED_DESC", "offset": len(rows)}
            page = self._api.search(f"/{kind}/filter", body, into)
            rows += page
            check_size(len(rows))
            if len(page) < self._api.largest_page:
                return rows
