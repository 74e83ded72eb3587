"""Readers for one value. Each returns the clean value or raises ``ValueError``."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

import msgspec

from .._http import parse_flag

MOSCOW = timezone(timedelta(hours=3))
MAX_INTEGER = 2**63 - 1  # What every warehouse holds.

_MOMENT = re.compile(
    r"""\s* (?P<day>\d{4}-\d\d-\d\d) [Tt ] (?P<clock>\d\d:\d\d:\d\d) (?:[.,]\d+)? [ ]?
    (?: (?P<utc>[Zz]) | (?P<hours>[+-]\d\d) (?: :? (?P<minutes>[0-5]\d) )? )? \s*""",
    re.ASCII | re.VERBOSE,
)
_DAY_SPELLINGS = (
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
)
# Thousands may be set apart by spaces. "1,500" could mean 1500 or 1.5, so it is refused.
_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(\s\d{3})+)(\.\d+|,\d\d?)?")


def read_day(value: object, name: str) -> date:
    """Read the parameter ``name``. A datetime is refused, since its day depends on the time zone."""
    if isinstance(value, date) and not isinstance(value, datetime):
        return date(value.year, value.month, value.day)
    for spelling in _DAY_SPELLINGS:
        if parts := spelling.fullmatch(str(value).strip()):
            with suppress(ValueError):
                return date(int(parts["year"]), int(parts["month"]), int(parts["day"]))
    raise ValueError(f"{name} must be a day, as YYYY-MM-DD or DD.MM.YYYY, not {value!r}.")


def read_moments(texts: Sequence[str]) -> list[str]:
    """``read_moment`` for a column. Moments already in Moscow time are only trimmed, which is much faster."""
    if _are_in_moscow_time(texts):
        return [text[:19] + "+03:00" for text in texts]
    return [read_moment(text) for text in texts]


def _are_in_moscow_time(texts: Sequence[str]) -> bool:
    try:
        moments = msgspec.convert(texts, list[datetime])
    except msgspec.ValidationError:
        return False
    each_has_its_t = "".join(texts).count("T") == len(texts)
    return each_has_its_t and {moment.tzinfo for moment in moments} <= {None, MOSCOW}


def read_moment(value: object) -> str:
    """Give a moment as ``YYYY-MM-DDTHH:MM:SS+03:00``. One without an offset is in Moscow time already."""
    parts = _MOMENT.fullmatch(read_text(value))
    if parts is None:
        raise ValueError
    moment = datetime.fromisoformat(f"{parts['day']}T{parts['clock']}{_offset_in(parts)}")
    try:
        return moment.astimezone(MOSCOW).isoformat()
    except OverflowError:
        raise ValueError from None


def _offset_in(parts: re.Match[str]) -> str:
    if parts["utc"]:
        return "+00:00"
    if parts["hours"] is None:
        return "+03:00"
    return f"{parts['hours']}:{parts['minutes'] or '00'}"


def read_text(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError
    text = str(value)
    text.encode()  # Raises for a lone surrogate, which JSON can spell and no file can hold.
    return text


def read_id(value: object) -> int | str:
    if type(value) is int:
        return value
    if type(value) is float:
        return read_integer(value)
    return read_text(value)


def read_number(value: object) -> int | float:
    if isinstance(value, str):
        value = _number_in(value)
    if type(value) is int:
        return value
    if type(value) is float and math.isfinite(value):
        return value
    raise ValueError


def _number_in(text: str) -> int | float:
    if not _NUMBER.fullmatch(text.strip()):
        raise ValueError
    digits = "".join(text.split()).replace(",", ".")
    return float(digits) if "." in digits else int(digits)


def read_integer(value: object) -> int:
    number = read_number(value)
    if number != int(number) or not -MAX_INTEGER - 1 <= number <= MAX_INTEGER:
        raise ValueError
    if isinstance(number, float) and abs(number) >= 2**53:  # Its last digits may have been rounded already.
        raise ValueError
    return int(number)


def read_flag(value: object) -> bool:
    flag = parse_flag(value)
    if flag is None:
        raise ValueError
    return flag
