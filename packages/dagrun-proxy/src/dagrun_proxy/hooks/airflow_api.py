"""One client for the REST APIs of Airflow 2 and 3."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote

from airflow.sdk import BaseHook

from dagrun_proxy._http import HttpError, Retry
from dagrun_proxy._http.client import JsonClient
from dagrun_proxy.errors import AirflowApiError, AirflowNotFoundException
from dagrun_proxy.hooks.permissions import advice_on
from dagrun_proxy.hooks.session import Session, call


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
        self._session: Session | None = None
        self._guard: Callable[[], None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pooled connections."""
        if self._session:
            self._session.client.close()
            self._session = None

    def get_conn(self) -> JsonClient:
        """Return the client. Call it once before sharing the hook between threads."""
        return self._open().client

    @property
    def api_version(self) -> str:
        """`v1` for Airflow 2, `v2` for Airflow 3."""
        return self._open().version

    @property
    def base_url(self) -> str:
        """The address of the cluster's UI."""
        return self._open().base_url

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: object = None,
        into: Any = Any,
        needs: Sequence[str] = (),
        retry: bool = True,
    ) -> Any:
        """Call any endpoint.

        Args:
            method: The HTTP method. Every method is retried.
            path: The path below `/api/v1` or `/api/v2`, such as `/dags`.
            params: The query.
            json: The body.
            into: The type to decode the answer into.
            needs: The permissions to name if the server refuses.
            retry: `False` makes a single attempt.

        Raises:
            AirflowApiError: The request failed.
        """
        session = self._open()
        path = f"/api/{session.version}{path}"
        try:
            return call(session.client, method, path, into, params=params, json=json, retry=retry)
        except HttpError as error:
            advice = advice_on(error, needs, session.version)
            raise AirflowApiError(f"connection {self.conn_id!r}: {error}{advice}", error.status) from None

    @contextmanager
    def guarded_by(self, guard: Callable[[], None]) -> Iterator[None]:
        """Call `guard` before every attempt at a request, retries included. It raises to stop that request."""
        self._guard = guard
        try:
            yield
        finally:
            self._guard = None

    def run_url(self, dag_id: str, run_id: str) -> str:
        """Return the address of a run's page in the UI."""
        dag_url = self.base_url + dag_path(dag_id)
        quoted_id = quote(run_id, safe="")
        if self.api_version == "v1":
            return f"{dag_url}/grid?dag_run_id={quoted_id}"
        return f"{dag_url}/runs/{quoted_id}"

    def _before_attempt(self) -> None:
        if self._guard:
            self._guard()

    def _open(self) -> Session:
        if self._session is None:
            try:
                self._session = Session(self.get_connection(self.conn_id), self._retry, self._before_attempt)
            except (ValueError, HttpError, AirflowNotFoundException) as error:
                raise AirflowApiError(f"connection {self.conn_id!r}: {error}") from None
        return self._session


def dag_path(dag_id: str) -> str:
    return f"/dags/{quote(dag_id, safe='')}"
