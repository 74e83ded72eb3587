"""Short reasons for failures, fit for a log."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import httpx

MAX_MESSAGE_CHARS = 300
# Shorter values, such as the "1" of a version header, are no secret and would blank out half a message.
_MIN_SECRET_CHARS = 4


def common_message(answer: Any) -> str | None:
    """Find the message in the usual shapes of a JSON error."""
    return next((answer[key] for key in ("detail", "message", "title") if isinstance(answer.get(key), str)), None)


def describe_refusal(
    response: httpx.Response, body: bytes, explain: Callable[[Any], str | None], secrets: Iterable[str]
) -> str:
    """Give the server's own message, on one short line and without the credentials that it may echo."""
    message = None
    if response.next_request:
        place = response.next_request.url.copy_with(userinfo=b"", query=None, fragment=None)
        message = f"the server redirects to {place}, and redirects are not followed; check the connection's Host"
    else:
        # A refusal may have any shape, and must still be reported when it is not the expected one.
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            message = explain(json.loads(body))
    text = str(message or httpx.codes.get_reason_phrase(response.status_code) or "no reason given")
    for value in (*secrets, response.request.headers.get("Authorization", "")):
        secret = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
        if len(secret) >= _MIN_SECRET_CHARS:
            text = text.replace(secret, "***")
    text = " ".join(text.split())
    return text if len(text) <= MAX_MESSAGE_CHARS else f"{text[:MAX_MESSAGE_CHARS]}..."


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
