"""From an Airflow connection to a client that knows the API's version and how to log in."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx
import msgspec
from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from dagrun_proxy import _values as values
from dagrun_proxy._http import HttpError, Retry, endpoint_from
from dagrun_proxy._http.client import JsonClient
from dagrun_proxy.hooks import rows
from dagrun_proxy.hooks.auth import LOGIN_PATH, TokenAuth, headers_from

_API_PATH = re.compile(r"/api(/v[12])?$")
_VERSION_EXTRA = re.compile(r"\s*api[_ -]?version\s*", re.IGNORECASE)


class Session:
    """An open connection to one cluster.

    Raises:
        ValueError: The connection is filled in wrongly.
        HttpError: The API's version could not be detected.
    """

    def __init__(self, conn: Connection, retry: Retry, before_attempt: Callable[[], None]) -> None:
        endpoint = endpoint_from(conn)
        self.base_url = _API_PATH.sub("", endpoint.base_url)
        endpoint = dataclasses.replace(endpoint, base_url=self.base_url)

        asked_version, extras = _take_version(endpoint.other_extras)
        headers = headers_from(extras)
        self._login = (conn.login or "").strip()
        self._password = conn.password or ""
        if bool(self._login) != bool(self._password) and not headers:
            raise ValueError("Login and Password go together, and one of them is empty")

        new_client = partial(JsonClient, endpoint, headers=headers, secrets=[self._password], retry=retry)
        if asked_version:
            self.version = asked_version
        else:
            with new_client() as anonymous:
                self.version = _detect_version(anonymous)
        self.client = new_client(auth=self._auth(), before_attempt=before_attempt)

    def _auth(self) -> httpx.Auth | None:
        if not (self._login and self._password):
            return None
        mask_secret(self._password)
        if self.version == "v1":
            return httpx.BasicAuth(self._login, self._password)
        return TokenAuth(self._log_in)

    def _log_in(self) -> str:
        body = {"username": self._login, "password": self._password}
        answer: rows.Login = call(self.client, "POST", LOGIN_PATH, rows.Login, json=body)
        return answer.access_token


def call(client: JsonClient, method: str, path: str, into: Any, **request: Any) -> Any:
    """Send a request, and decode its answer into the type `into`."""

    def decode(body: bytes) -> Any:
        try:
            return msgspec.json.decode(body, type=into)
        except msgspec.ValidationError as error:
            raise HttpError(method, path, 200, f"the answer is not Airflow's: {error}") from None
        except msgspec.DecodeError as error:  # before msgspec 0.21 it is no ValueError, which the client looks for
            raise ValueError(str(error)) from None

    return client.request(method, path, decode=decode, **request)


def _take_version(extras: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return the version that the extra `api_version` asks for, and the other extras."""
    version = None
    others = {}
    for key, value in extras.items():
        if not _VERSION_EXTRA.fullmatch(key):
            others[key] = value
        elif value:
            spelt = values.choice(value, "the extra 'api_version'", ("v1", "v2", "1", "2"))
            version = "v" + spelt.removeprefix("v")
    return version, others


def _detect_version(client: JsonClient) -> str:
    for version in ("v2", "v1"):
        try:
            call(client, "GET", f"/api/{version}/version", rows.Version)
        except HttpError as error:
            if error.status in (401, 403):
                advice = "Check that Host is Airflow's. If a gateway hides /version, set 'api_version' to v1 or v2"
                raise ValueError(f"{error}. {advice}") from None
            if error.status != 404:
                raise
        else:
            return version
    raise ValueError("neither /api/v2/version nor /api/v1/version exists there; check Host")
