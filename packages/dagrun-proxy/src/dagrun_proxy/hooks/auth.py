"""Credentials for Airflow's REST API."""

import re
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import Any, cast

import httpx
from airflow.sdk.log import mask_secret

from dagrun_proxy._http import HttpError

LOGIN_PATH = "/auth/token"
# Settings of HttpHook, which may share the connection. Like HttpHook, we send any other extra as a header.
_NOT_HEADERS = {"stream", "allow_redirects", "max_redirects", "check_response", "srv_lookup"}
_MAX_REFUSAL_BYTES = 4096
_SECRET_HEADER = re.compile("auth|token|key|secret|cookie|password", re.IGNORECASE)


def headers_from(extras: Mapping[str, Any]) -> dict[str, str]:
    """Turn a connection's extras into headers. They may stand alone, or together under `headers`."""
    headers: dict[str, str] = {}
    for key, value in extras.items():
        name = key.strip()
        if name.lower() == "headers" and isinstance(value, Mapping):
            headers |= headers_from(value)
        elif isinstance(value, Mapping | list):
            raise ValueError(f"the extra {name!r} would be sent as a header, so it must be text")
        elif name.lower() not in _NOT_HEADERS and value not in (None, ""):
            headers[name] = _header_value(name, value)
    return headers


def _header_value(name: str, value: object) -> str:
    text = " ".join(str(value).split())
    if _SECRET_HEADER.search(name):
        without_scheme = text.rpartition(" ")[2]
        mask_secret(without_scheme)
    return text


class TokenAuth(httpx.Auth):
    """Log in to Airflow 3 once, and again when the token stops working. Safe to share between threads."""

    def __init__(self, log_in: Callable[[], str]) -> None:
        self._log_in = log_in
        self._lock = threading.Lock()
        self._token = ""
        self._refusal: HttpError | None = None

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if request.url.path.endswith(LOGIN_PATH):
            yield request
            return
        token = self._token or self._renew("")
        request.headers["Authorization"] = f"Bearer {token}"
        response = yield request
        if _rejects_token(response):
            request.headers["Authorization"] = f"Bearer {self._renew(token)}"
            yield request

    def _renew(self, rejected: str) -> str:
        with self._lock:
            if self._refusal:
                raise self._refusal  # trying a wrong password again would lock the user out
            if self._token == rejected:  # else another thread has just logged in
                try:
                    token = self._log_in()
                except HttpError as error:
                    if error.status in (400, 401, 403):
                        self._refusal = error
                    raise
                mask_secret(token)
                self._token = token
            return self._token


def _rejects_token(response: httpx.Response) -> bool:
    if response.status_code == httpx.codes.FORBIDDEN:
        # A lack of permission is a 403 too, and logging in again would not cure it.
        return b"token" in _beginning_of(response).lower()
    return response.status_code == httpx.codes.UNAUTHORIZED


def _beginning_of(response: httpx.Response) -> bytes:
    """Read a refusal's body, and cut it short if it is long. A gateway may not say how long it is."""
    if response.is_stream_consumed:
        return response.content
    beginning = b""
    with closing(cast("httpx.SyncByteStream", response.stream)) as stream:
        for chunk in stream:
            beginning += chunk
            if len(beginning) >= _MAX_REFUSAL_BYTES:
                break
    response.stream = httpx.ByteStream(beginning[:_MAX_REFUSAL_BYTES])
    return response.read()
