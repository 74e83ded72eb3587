"""A pooled client that turns a request into decoded JSON or an ``HttpError``."""

import io
import json as jsonlib
import re
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import httpx

from .endpoint import Endpoint
from .errors import HttpError, TransientError
from .explain import describe_refusal, describe_transport_error, fit_for_log
from .messages import server_message
from .proxies import proxy_from_environment
from .retry import Retry

Self = TypeVar("Self", bound="JsonClient")

MAX_RESPONSE_BYTES = 256 * 2**20


class JsonClient:
    """One connection pool to one server, safe to share between threads.

    Args:
        endpoint: The server.
        headers: Sent with every request, and treated as secrets in errors.
        auth: An httpx authentication flow.
        secrets: What else to cut from errors, such as the password behind `auth`.
        retry: The retry policy.
        before_attempt: Called before every attempt, retries included. The place to keep a pace.
        redact: Removes from a server's message whatever else must not be logged.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        headers: Mapping[str, str] | None = None,
        auth: httpx.Auth | None = None,
        secrets: Iterable[str] = (),
        retry: Retry = Retry(),  # noqa: B008 (immutable)
        before_attempt: Callable[[], None] | None = None,
        redact: Callable[[str], str] = str,
    ) -> None:
        headers = headers or {}
        self._secrets = (*secrets, *headers.values())
        for name, value in headers.items():
            # Left to httpx, the refusal would quote the value.
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch(r"([!-~]+( +[!-~]+)*)?", value):
                raise ValueError(f"the header {name!r} must be plain ASCII text on one line")
        self._timeout = endpoint.timeout
        self._retry = retry
        self._before_attempt = before_attempt
        self._redact = redact
        try:
            self._client = httpx.Client(
                base_url=endpoint.base_url,
                # gzip alone: one read of it cannot expand far beyond the size limit.
                headers={"Accept": "application/json", "Accept-Encoding": "gzip", **headers},
                auth=auth,
                verify=_tls_context(endpoint),
                proxy=_proxy(endpoint),
                timeout=endpoint.timeout,
                trust_env=False,  # the proxy and the certificates above already come from the environment
            )
        except (httpx.InvalidURL, ValueError, ImportError):  # SOCKS needs a library that is not required
            raise ValueError("Host or the proxy is not a valid http(s) address") from None
        except (OSError, TypeError) as error:
            raise ValueError(f"cannot load the files named by the extras 'verify' and 'cert': {error}") from None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pooled connections."""
        self._client.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: object = None,
        decode: Callable[[bytes], Any] = jsonlib.loads,
        retry: bool = True,
    ) -> Any:
        """Return ``decode(body)``, or ``None`` for a 204.

        Every method is retried, so a write must be safe to repeat. A ``ValueError`` from ``decode`` means
        that the body is not JSON, and is retried too. With ``retry=False`` there is a single attempt.
        """
        if re.match(r"//|[a-zA-Z][\w+.-]*://", path):
            # httpx would follow a full URL, and take the credentials along.
            raise ValueError("the path must be relative to the connection's Host, not a full URL")
        policy = self._retry if retry else replace(self._retry, attempts=1)
        return policy.run(lambda: self._attempt(method, path, params, json, decode))

    def message_in(self, answer: object) -> str | None:
        """Return the server's message, fit for a log, from an answer that reports an error under status 200."""
        message = server_message(answer)
        if message is None:
            return None
        return fit_for_log(message, self._secrets, self._redact)

    def _attempt(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None,
        json: object,
        decode: Callable[[bytes], Any],
    ) -> Any:
        if self._before_attempt:
            self._before_attempt()
        # Given as `params`, they would replace a query that the path already has.
        url = httpx.URL(path).copy_merge_params(params) if params else path
        request = self._client.build_request(method, url, json=json)
        path = request.url.path
        try:
            with closing(self._client.send(request, stream=True)) as response:
                body = self._read(response, method, path)
        except httpx.RequestError as error:
            reason = describe_transport_error(error, request.url, self._timeout)
            raise TransientError(method, path, None, reason) from None

        status = response.status_code
        if status == httpx.codes.NO_CONTENT:
            return None
        if response.is_success:
            with suppress(ValueError, RecursionError):
                return decode(body)
            found = "an HTML page" if body.lstrip().startswith(b"<") else "cut short or malformed"
            raise TransientError(method, path, status, f"the answer is not JSON: it is {found}")
        secrets = (*self._secrets, response.request.headers.get("Authorization", ""))
        reason = fit_for_log(describe_refusal(response, body), secrets, self._redact)
        if status in (408, 429) or response.is_server_error:
            raise TransientError(method, path, status, reason, retry_after=response.headers.get("Retry-After"))
        raise HttpError(method, path, status, reason)

    def _read(self, response: httpx.Response, method: str, path: str) -> bytes:
        if response.is_stream_consumed:  # by an authentication flow
            return response.content
        if response.status_code == 500 and response.headers.get("Content-Type", "").startswith("text/plain"):
            # After this answer uvicorn drops the connection without saying so. Left unread, it is not used again.
            return b""
        # httpx times each read alone, so a body that drips would never time out.
        deadline = time.monotonic() + self._timeout

        def limited(chunks: Iterable[bytes]) -> Iterator[bytes]:
            size = 0
            for chunk in chunks:
                size += len(chunk)
                if size > MAX_RESPONSE_BYTES:
                    reason = f"the answer is larger than the limit of {MAX_RESPONSE_BYTES // 2**20} MiB"
                    raise HttpError(method, path, response.status_code, reason)
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the body is still arriving")
                yield chunk

        # Both as sent and as unpacked: gzip can carry endless bytes that unpack to nothing.
        sent = httpx.Response(response.status_code, headers=response.headers, content=limited(response.iter_raw()))
        # Unlike a join, it hands over its bytes without a copy. Closed, it is not kept alive by a traceback.
        with io.BytesIO() as body:
            body.writelines(limited(sent.iter_bytes()))
            return body.getvalue()


def _proxy(endpoint: Endpoint) -> str | None:
    if endpoint.proxy or not endpoint.trust_env:
        return endpoint.proxy
    return proxy_from_environment(endpoint.base_url)


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    if not endpoint.base_url.startswith("https"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and is never used
    return _load_certificates(endpoint.verify, endpoint.cert, endpoint.trust_env)


@cache  # Loading a CA bundle takes longer than most requests.
def _load_certificates(verify: bool | str, cert: tuple[str, ...], trust_env: bool) -> ssl.SSLContext:
    if isinstance(verify, str):
        is_folder = Path(verify).is_dir()
        context = ssl.create_default_context(capath=verify) if is_folder else ssl.create_default_context(cafile=verify)
    else:
        context = httpx.create_ssl_context(verify=verify, trust_env=trust_env)
    if cert:
        context.load_cert_chain(*cert)
    return context
