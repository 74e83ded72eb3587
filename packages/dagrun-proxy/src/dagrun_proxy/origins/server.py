"""What the `dagster` and `prefect` origins share: a scheduler's HTTP API behind an Airflow connection."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import httpx
import msgspec
from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from dagrun_proxy._http import HttpError, Retry, endpoint_from
from dagrun_proxy._http.client import JsonClient
from dagrun_proxy.errors import AirflowException, AirflowNotFoundException
from dagrun_proxy.hooks.auth import headers_from

T = TypeVar("T")


class ServerError(AirflowException):
    """A connection is unusable, or a request through it failed. `status` is `None` without a refusal."""

    def __init__(self, conn_id: str, reason: object, status: int | None = None) -> None:
        super().__init__(f"connection {conn_id!r}: {reason}")
        self.status = status


class Addresses(NamedTuple):
    api: str
    ui: str


class _Session(NamedTuple):
    client: JsonClient
    ui_url: str


class Server(ABC):
    """A client that connects at its first request. Login and Password are basic auth; Password alone is a token."""

    product: str
    hosted_domains: tuple[str, ...]

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id
        self._added_headers: dict[str, str] = {}

    @abstractmethod
    def addresses_of(self, host: str) -> Addresses:
        """Tell where the API and the UI are, whichever of them the connection names."""

    @abstractmethod
    def token_headers(self, token: str) -> dict[str, str]:
        """Return the headers that carry a token."""

    @property
    def ui_url(self) -> str:
        return self._session.ui_url

    def close(self) -> None:
        if session := vars(self).pop("_session", None):
            session.client.close()

    def reconnect_with(self, headers: Mapping[str, str]) -> None:
        """Send these headers too from now on."""
        self._added_headers = dict(headers)
        self.close()

    def request(self, method: str, path: str, **request: Any) -> Any:
        try:
            return self._session.client.request(method, path, **request)
        except HttpError as error:
            advice = ". Check the connection's Login and Password" if error.status == 401 else ""
            raise ServerError(self.conn_id, f"{error}{advice}", error.status) from None

    def convert(self, answer: object, into: type[T]) -> T:
        try:
            return msgspec.convert(answer, into)
        except msgspec.ValidationError as error:
            raise ServerError(self.conn_id, f"the answer is not {self.product}'s: {error}") from None

    def refusal_in(self, answer: Mapping[str, Any]) -> ServerError:
        """Return the error for an answer that reports one under status 200."""
        message = self._session.client.message_in(answer) or "no reason given"
        return ServerError(self.conn_id, f"{self.product} answered with an error: {message}")

    @cached_property
    def _session(self) -> _Session:
        try:
            return self._connect()
        except (ValueError, AirflowNotFoundException) as error:
            raise ServerError(self.conn_id, error) from None

    def _connect(self) -> _Session:
        conn = BaseHook.get_connection(self.conn_id)
        # A hosted product's name, typed without a scheme, must not send the token in the clear.
        is_hosted = any(domain in (conn.host or "").lower() for domain in self.hosted_domains)
        endpoint = endpoint_from(conn, default_scheme="https" if is_hosted else "http")
        addresses = self.addresses_of(endpoint.base_url)

        headers = headers_from(endpoint.other_extras)
        login = (conn.login or "").strip()
        password = conn.password or ""
        mask_secret(password)
        auth = None
        if login and password:
            auth = httpx.BasicAuth(login, password)
        elif token := password.strip():
            headers = self.token_headers(token) | headers
        elif login and not headers:
            raise ValueError("Login is set and Password is empty. A token goes in Password")

        endpoint = replace(endpoint, base_url=addresses.api)
        headers |= self._added_headers
        client = JsonClient(endpoint, headers=headers, auth=auth, secrets=[password], retry=Retry())
        return _Session(client, addresses.ui)

    def not_found(self, kind: str, name: str, known: Iterable[str]) -> str:
        """Say that a job is missing, and which one may have been meant."""
        reason = f"{self.product} {kind} {name!r} was not found on connection {self.conn_id!r}."
        if close := difflib.get_close_matches(name, set(known), n=1):
            reason += f" Did you mean {close[0]!r}?"
        return reason
