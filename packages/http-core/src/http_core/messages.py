"""The server's own words in a JSON answer that reports an error."""

from collections.abc import Iterator
from typing import Any

# Only these keys are read, because others may echo the request, password and all.
_MESSAGE_KEYS = ("result", "detail", "message", "errors")


def server_message(answer: object) -> str | None:
    """Join the messages in the usual shapes of a JSON error. ``None`` if it has none."""
    if not isinstance(answer, dict):
        return None
    messages = list(_messages_in(answer))
    if not messages:
        messages = list(_messages_in(answer.get("title")))
    return "; ".join(dict.fromkeys(messages)) or None


def _messages_in(part: object) -> Iterator[str]:
    if isinstance(part, str) and part:
        yield part
    elif isinstance(part, list):
        for item in part:
            yield from _messages_in(item)
    elif isinstance(part, dict):
        yield from _messages_in_object(part)


def _messages_in_object(part: dict[str, Any]) -> Iterator[str]:
    match part:
        case {"loc": list(location), "msg": str(message)}:  # FastAPI's refusal of one field
            field = ".".join(map(str, location))
            yield f"{field}: {message}"
        case {"reason": str(reason)} if reason:  # the other keys beside it describe the server's insides
            yield reason
        case _:
            for key in _MESSAGE_KEYS:
                yield from _messages_in(part.get(key))
