"""One client for the REST APIs of Airflow 2 and 3."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, Self
from urllib.parse import quote

import httpx
import msgspec
from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from dagrun_proxy import values
from dagrun_proxy._http import HttpError, Retry, endpoint_from
from dagrun_proxy._http.client import JsonClient
from dagrun_proxy.errors import AirflowApiError, AirflowNotFoundException
from dagrun_proxy.hooks import rows
from dagrun_proxy.hooks.auth import LOGIN_PATH, TokenAuth, headers_from
from dagrun_proxy.models import Span
from dagrun_proxy.paging import Listing, check_size

READ_DAGS = ("can read on DAGs",)
READ_RUNS = (*READ_DAGS, "can read on DAG Runs")
READ_TASKS = (*READ_RUNS, "can read on Task Instances")


class AirflowApiHook(BaseHook):
    """A pooled, retrying client for an Airflow 2 or 3 cluster behind an HTTP connection.

    With Login and Password it logs in to Airflow 3, and uses basic auth with Airflow 2. The extra
    `api_version` (`v1` or `v2`) skips detection. Extras that are not HTTP settings are sent as headers.

    Args:
        conn_id: The connection.
        retry: How transient failures are retried.
    """

    def __init__(self, conn_id: str, *, retry: Retry | None = None) -> None:
        super().__init__()
        self.conn_id = conn_id
        self._retry = retry or Retry()
        self._client: JsonClient | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pooled connections."""
        if self._client:
            self._client.close()
            self._client = None

    def get_conn(self) -> JsonClient:
        """Return the client. Call it once before sharing the hook between threads."""
        if not self._client:
            try:
                self._client = self._connect()
            except (ValueError, HttpError, AirflowNotFoundException) as error:
                raise AirflowApiError(f"connection {self.conn_id!r}: {error}") from None
        return self._client

    @property
    def api_version(self) -> str:
        """`v1` for Airflow 2, `v2` for Airflow 3."""
        self.get_conn()
        return self._version

    @property
    def base_url(self) -> str:
        """The address of the cluster's UI."""
        self.get_conn()
        return self._base_url

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: object = None,
        into: Any = Any,
        needs: Sequence[str] = (),
    ) -> Any:
        """Call any endpoint.

        Args:
            method: The HTTP method. Every method is retried.
            path: The path below `/api/v1` or `/api/v2`, such as `/dags`.
            params: The query.
            json: The body.
            into: The type to decode the answer into.
            needs: The permissions to name if the server refuses.

        Raises:
            AirflowApiError: The request failed.
        """
        path = f"/api/{self.api_version}{path}"
        try:
            return _call(self.get_conn(), method, path, into, params=params, json=json)
        except HttpError as error:
            raise AirflowApiError(
                f"connection {self.conn_id!r}: {error}{self._advice(error, needs)}", error.status
            ) from None

    def find_dags(self, dag_ids: Collection[str], tag: str | None = None) -> dict[str, rows.Dag]:
        """Return those of `dag_ids` that exist, are active and may be read. `tag` says where to look first."""
        missing, found = set(dag_ids), dict[str, rows.Dag]()
        for filters in [{"tags": tag}, {}] if tag else [{}]:
            seen, totals = set[str](), set[int]()
            while missing:
                query = {**filters, "order_by": "dag_id", "limit": 100, "offset": len(seen)}
                page = self.request("GET", "/dags", params=query, into=rows.DagPage, needs=READ_DAGS)
                listed = {dag.dag_id: dag for dag in page.rows if dag.dag_id not in seen}
                found |= {dag_id: listed[dag_id] for dag_id in missing.intersection(listed)}
                missing.difference_update(listed)
                seen.update(listed)
                totals.add(page.total_entries)
                check_size(len(seen))
                # Stop at the end, or once asking for the rest by name is cheaper.
                if not 0 < page.total_entries - len(seen) <= len(missing) * len(listed):
                    break
        # Offsets may skip a DAG, so only a whole listing that held still shows that one is missing.
        if totals != {len(seen)}:
            found |= {dag.dag_id: dag for dag in map(self._find_dag, sorted(missing)) if dag}
        return found

    def task_ids(self, dag_id: str) -> list[str]:
        """Return the ids of a DAG's tasks."""
        page = self.request("GET", f"{dag_path(dag_id)}/tasks", into=rows.TaskPage, needs=READ_TASKS)
        return [task.task_id for task in page.tasks]

    def runs(self, by: str, **filters: Any) -> Listing[rows.Run]:
        """Return a listing of DAG runs, paged on `end_date` or `logical_date`."""
        fetch = partial(self._fetch, "/dags/~/dagRuns", rows.RunPage, READ_RUNS, by, filters)
        return Listing(fetch, attrgetter(by), attrgetter("dag_id", "dag_run_id"))

    def task_instances(self, by: str, **filters: Any) -> Listing[rows.TaskInstance]:
        """Return a listing of task instances, paged on `end_date` or `logical_date`."""
        path = "/dags/~/dagRuns/~/taskInstances"
        # Airflow 2 cannot sort them, and Airflow 3's batch call cannot sort by logical date.
        ordered = self.api_version == "v2" and (by == "end_date" or "dag_ids" not in filters)
        if not ordered:
            filters = {"order_by": None, **filters}
        fetch = partial(self._fetch, path, rows.TaskInstancePage, READ_TASKS, by, filters)
        identity = attrgetter("dag_id", "dag_run_id", "task_id", "map_index", "id")
        return Listing(fetch, attrgetter(by), identity, ordered)

    def run_url(self, dag_id: str, run_id: str) -> str:
        """Return the address of a run's page in the UI."""
        page = "grid?dag_run_id=" if self.api_version == "v1" else "runs/"
        return f"{self.base_url}{dag_path(dag_id)}/{page}{quote(run_id, safe='')}"

    def _find_dag(self, dag_id: str) -> rows.Dag | None:
        try:
            dag: rows.Dag = self.request("GET", dag_path(dag_id), into=rows.Dag)
        except AirflowApiError as error:
            if error.status in (403, 404):
                return None
            raise
        return dag if dag.is_active and not dag.is_stale else None

    def _fetch(
        self,
        path: str,
        into: Any,
        needs: Sequence[str],
        by: str,
        filters: Mapping[str, Any],
        span: Span,
        limit: int,
        offset: int,
    ) -> tuple[Sequence[Any], int]:
        column = "execution_date" if (by, self.api_version) == ("logical_date", "v1") else by
        # Airflow 2 breaks no ties, so rows that share a time are sorted by id.
        order = "id" if span[0] == span[1] else column
        given = {"order_by": order, f"{column}_gte": span[0], f"{column}_lte": span[1], **filters}
        query = {key: _plain(value) for key, value in given.items() if value is not None}
        # Only the batch call filters by DAG, and only the other by updated_at.
        if "dag_ids" not in query:
            query |= {"limit": limit, "offset": offset}
            page = self.request("GET", path, params=query, into=into, needs=needs)
        elif query["dag_ids"]:
            query |= {"page_limit": limit, "page_offset": offset}
            page = self.request("POST", f"{path}/list", json=query, into=into, needs=needs)
        else:
            return [], 0  # to the server, no DAGs means all of them
        return page.rows, page.total_entries

    def _connect(self) -> JsonClient:
        conn = self.get_connection(self.conn_id)
        endpoint = endpoint_from(conn)
        self._base_url = re.sub(r"/api(/v[12])?$", "", endpoint.base_url)
        endpoint = dataclasses.replace(endpoint, base_url=self._base_url)
        extras = dict(endpoint.other_extras)
        asked = [extras.pop(key) for key in list(extras) if re.fullmatch(r"(?i)\s*api[_ -]?version\s*", key)]
        headers = headers_from(extras)
        login, password = (conn.login or "").strip(), conn.password or ""
        if bool(login) != bool(password) and not headers:
            raise ValueError("Login and Password go together, and one of them is empty")
        client = partial(JsonClient, endpoint, headers=headers, secrets=[password], retry=self._retry)

        if any(asked):
            version = values.choice(asked[0], "the extra 'api_version'", ("v1", "v2", "1", "2"))
            self._version = f"v{version[-1]}"
        else:
            with client() as anonymous:
                self._version = _detect_version(anonymous)

        if not (login and password):
            return client()
        mask_secret(password)
        if self._version == "v1":
            return client(auth=httpx.BasicAuth(login, password))
        return client(auth=TokenAuth(partial(self._log_in, login, password)))

    def _log_in(self, username: str, password: str) -> str:
        body = {"username": username, "password": password}
        answer = _call(self.get_conn(), "POST", LOGIN_PATH, rows.Login, json=body)
        return str(answer.access_token)

    def _advice(self, error: HttpError, needs: Sequence[str]) -> str:
        is_v1, advice = self.api_version == "v1", ""
        is_rejected = error.status == 401 or error.path.endswith(LOGIN_PATH) or "JWT" in error.reason
        if error.status == 403 and needs and not is_rejected:
            advice += f". For this, its user needs {', '.join(map(repr, needs))}"
        # Airflow 2.11 answers a wrong password with 403 too.
        if is_rejected or (is_v1 and error.status == 403):
            basic = ", and that the source has basic auth switched on" if is_v1 else ""
            advice += f". Check the connection's Login and Password, or its Authorization header{basic}"
        return advice


def dag_path(dag_id: str) -> str:
    return f"/dags/{quote(dag_id, safe='')}"


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return sorted(value) if isinstance(value, set | dict) else value


def _call(client: JsonClient, method: str, path: str, into: Any, **request: Any) -> Any:
    def decode(body: bytes) -> Any:
        try:
            return msgspec.json.decode(body, type=into)
        except msgspec.ValidationError as error:
            raise HttpError(method, path, 200, f"the answer is not Airflow's: {error}") from None

    return client.request(method, path, decode=decode, **request)


def _detect_version(client: JsonClient) -> str:
    for version in ("v2", "v1"):
        try:
            _call(client, "GET", f"/api/{version}/version", rows.Version)
        except HttpError as error:
            if error.status in (401, 403):
                advice = "Check that Host is Airflow's. If a gateway hides /version, set 'api_version' to v1 or v2"
                raise ValueError(f"{error}. {advice}") from None
            if error.status != 404:
                raise
        else:
            return version
    raise ValueError("neither /api/v2/version nor /api/v1/version exists there; check Host")
