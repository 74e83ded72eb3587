"""Readers for one value of a record. Each returns the clean value or raises ``ValueError``."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

MOSCOW = timezone(timedelta(hours=3))

_MOMENT = re.compile(
    r"\s*(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:[.,]\d+)? ?(?:([Zz])|([+-]\d\d)(?::?([0-5]\d))?)?\s*", re.ASCII
)
_USUAL_MOMENT = re.compile(r"[\d-]{10}T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+|)(?:\+03:00|)", re.ASCII)
# Thousands may be set apart by spaces. A comma before three digits could mean either thing, so it is refused.
_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(\s\d{3})+)(\.\d+|,\d\d?)?")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def read_moments(texts: Sequence[str]) -> list[str]:
    """``read_moment`` for a column. Formatting a datetime costs more than decoding the rest of its record."""
    if not all(map(_USUAL_MOMENT.fullmatch, texts)):
        return list(map(read_moment, texts))
    for day in {text[:10] for text in texts}:
        read_moment(f"{day}T12:00:00")
    return [text[:19] + "+03:00" for text in texts]


def read_moment(value: object) -> str:
    """Give a moment as ``YYYY-MM-DDTHH:MM:SS+03:00``. One without an offset is in Moscow time already."""
    if not (parts := _MOMENT.fullmatch(read_text(value))):
        raise ValueError
    day, clock, utc, hours, minutes = parts.groups()
    offset = "+00:00" if utc else f"{hours or '+03'}:{minutes or '00'}"
    try:
        return datetime.fromisoformat(f"{day}T{clock}{offset}").astimezone(MOSCOW).isoformat()
    except OverflowError:
        raise ValueError from None


def read_text(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError
    return str(value).encode().decode()  # JSON can spell half a character, which no file can hold.


def read_id(value: object) -> int | str:
    if type(value) is int:
        return value
    return read_integer(value) if type(value) is float else read_text(value)


def read_number(value: object) -> int | float:
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        digits = "".join(value.split()).replace(",", ".")
        value = float(digits) if "." in digits else int(digits)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError
    return value


def read_integer(value: object) -> int:
    number = read_number(value)
    if number != int(number):
        raise ValueError
    return int(number)


def read_flag(value: object) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError
    return flag
