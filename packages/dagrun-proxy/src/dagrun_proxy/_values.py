"""Read settings as people type them, or raise a `ValueError` that names the one at fault."""

import difflib
import json
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from dagrun_proxy._http import parse_flag
from dagrun_proxy.models import BEGINNING_OF_TIME, END_OF_TIME, utc


def text(value: object, name: str) -> str:
    if type(value) is bool or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{name} must be non-empty text, not {value!r}")
    return str(value).strip()


def choice(value: object, name: str, allowed: Collection[str]) -> str:
    word = str(value).strip().lower().replace("-", "_").replace(" ", "_")
    if word not in allowed:
        close = difflib.get_close_matches(word, allowed, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.{hint}")
    return word


def flag(value: object, name: str) -> bool:
    meaning = parse_flag(value)
    if meaning is None:
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return meaning


def whole_number(value: object, name: str, least: int, most: int = 10**9) -> int:
    try:
        number = float(str(value))
    except ValueError:
        number = float("nan")
    if not (least <= number <= most and number.is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(number)


def one_or_many(value: object) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def fields(value: object, name: str, allowed: Collection[str]) -> dict[str, Any]:
    """Read a mapping that may hold only known keys. `None` stands for a key, or a mapping, left out."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a mapping with the keys {', '.join(allowed)}")
    found = {choice(key, f"a key of {name}", allowed): item for key, item in value.items()}
    if len(found) < len(value):
        raise ValueError(f"{name} has one key twice, in different spellings")
    return {key: item for key, item in found.items() if item is not None}


def json_object(value: object, name: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a mapping, not {type(value).__name__}")
    try:
        return dict(json.loads(json.dumps(dict(value), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only JSON: {error}") from None


def time_zone(value: object, name: str) -> ZoneInfo:
    key = text(value, name)
    try:
        return ZoneInfo("UTC" if key.upper() == "UTC" else key)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name} must be a time zone such as 'Europe/Berlin', not {value!r}") from None


def parse_time(text: str) -> datetime:
    """Read an ISO 8601 date or time that a person typed. Without an offset it is in UTC, as in Airflow."""
    moment = datetime.fromisoformat(text.strip().upper())
    if not BEGINNING_OF_TIME.year < moment.year < END_OF_TIME.year:
        raise ValueError(f"the year {moment.year} is out of range")
    return utc(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
