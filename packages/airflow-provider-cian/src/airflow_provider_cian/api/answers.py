"""The envelope around a day's records."""

from __future__ import annotations

import json
from typing import Any

import msgspec


class _Result(msgspec.Struct):
    reports: list[msgspec.Raw] | None = None
    errors: Any = None


class _Answer(msgspec.Struct):
    result: _Result | None = None
    errors: Any = None


def split_records(body: bytes) -> list[msgspec.Raw] | None:
    """Cut a day's answer into records, still undecoded.

    Returns:
        ``None`` if the answer lists errors or has no list at ``result.reports``.

    Raises:
        ValueError: The body is not JSON.
    """
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except msgspec.DecodeError:
        answer = _decode_leniently(body)
    if answer.errors or answer.result is None or answer.result.errors:
        return None
    return answer.result.reports


def lists_errors(answer: object) -> bool:
    """Whether a decoded answer reports errors, as Cian may do under status 200."""
    if not isinstance(answer, dict):
        return False
    if answer.get("errors"):
        return True
    result = answer.get("result")
    return isinstance(result, dict) and bool(result.get("errors"))


def _decode_leniently(body: bytes) -> _Answer:
    """Python's own parser accepts NaN, which lets a later error name the record that holds one."""
    match json.loads(body):
        case {"result": {"reports": list(records)} as result} as answer:
            undecoded = [msgspec.Raw(json.dumps(record)) for record in records]
            return _Answer(_Result(undecoded, result.get("errors")), answer.get("errors"))
    return _Answer()
