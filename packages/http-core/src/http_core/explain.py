"""Short reasons for failures, fit for a log."""

import json
import re
from collections.abc import Callable, Iterable

import httpx

from .messages import server_message

MAX_MESSAGE_CHARS = 300
# Shorter values, such as the "1" of a version header, are no secret and would blank out half a message.
_MIN_SECRET_CHARS = 4
_AUTH_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)


def describe_refusal(response: httpx.Response, body: bytes) -> str:
    """Say why the server refused, in its own words if it gave any."""
    if response.next_request:
        place = response.next_request.url.copy_with(userinfo=b"", query=None, fragment=None)
        return f"the server redirects to {place}, and redirects are not followed; check the connection's Host"
    try:
        message = server_message(json.loads(body))
    except (ValueError, RecursionError):
        message = None
    return message or httpx.codes.get_reason_phrase(response.status_code) or "no reason given"


def fit_for_log(text: str, secrets: Iterable[str], redact: Callable[[str], str]) -> str:
    """Put a server's text on one short line, without the credentials that it may echo."""
    # Secrets go first: one that is partly redacted or cut off would no longer be recognised.
    for value in secrets:
        secret = _AUTH_SCHEME.sub("", value)
        if len(secret) >= _MIN_SECRET_CHARS:
            text = text.replace(secret, "***")
    line = " ".join(redact(text).split())
    if len(line) > MAX_MESSAGE_CHARS:
        return f"{line[:MAX_MESSAGE_CHARS]}..."
    return line


def describe_transport_error(error: httpx.RequestError, url: httpx.URL, timeout: float) -> str:
    """Say what went wrong on the wire. Protocol errors quote raw bytes, so their text is left out."""
    server = url.netloc.decode()
    if isinstance(error, httpx.TimeoutException):
        return f"timed out: no whole answer from {server} within {timeout:g} s (the extra 'timeout')"
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return f"cannot connect to {server}: {error}"
    if isinstance(error, httpx.NetworkError):
        return f"the connection to {server} was reset"
    return f"the answer from {server} was cut short or is not valid HTTP"
