"""Which days a task collects."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from ._compat import AirflowFailException
from .values import MOSCOW

MAX_DAYS = 3653  # Ten years.


def parse_day(value: object, name: str) -> date:
    """Read a ``date`` object, ``YYYY-MM-DD`` or ``DD.MM.YYYY``. A datetime's day depends on the zone."""
    if isinstance(value, date) and not isinstance(value, datetime):
        return date(value.year, value.month, value.day)
    if isinstance(value, str):
        with suppress(ValueError):
            if iso := re.fullmatch(r"(\d{4})-(\d\d?)-(\d\d?)", value.strip()):
                return date(*map(int, iso.groups()))
            if dotted := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", value.strip()):
                return date(*map(int, reversed(dotted.groups())))
    raise AirflowFailException(f"{name} must be a day, as YYYY-MM-DD or DD.MM.YYYY, not {value!r}.")


def days_to_collect(date_from: object, date_to: object, lookback_days: object, context: Mapping[str, Any]) -> list[str]:
    """Turn the range parameters into ISO days, oldest first. A blank parameter counts as not given."""
    given = [value is not None and bool(str(value).strip()) for value in (date_from, date_to, lookback_days)]
    if given == [True, True, False]:
        first, last = parse_day(date_from, "date_from"), parse_day(date_to, "date_to")
        if first > last:
            raise AirflowFailException(f"date_from ({first}) is after date_to ({last}).")
        count = (last - first).days + 1
    elif given == [False, False, True]:
        text = str(lookback_days).strip()
        count = int(text) if text.isdecimal() else 0
        if count < 1:
            raise AirflowFailException(f"lookback_days must be a whole number from 1, not {lookback_days!r}.")
        last = _run_date(context) - timedelta(days=1)
    else:
        raise AirflowFailException("Give either date_from and date_to, or lookback_days.")
    if count > MAX_DAYS:
        raise AirflowFailException(f"The range has {count} days. The limit is ten years ({MAX_DAYS} days).")
    return [(last - timedelta(days=back)).isoformat() for back in reversed(range(count))]


def _run_date(context: Mapping[str, Any]) -> date:
    dag_run = context.get("dag_run")
    # A scheduled run's logical date is when it was due on Airflow 3, but one period earlier on Airflow 2.
    # The end of its interval is the same on both.
    on_schedule = getattr(dag_run, "run_type", None) in ("scheduled", "backfill")
    moment: datetime | None = (
        (context.get("data_interval_end") if on_schedule else None)
        or context.get("logical_date")
        or getattr(dag_run, "run_after", None)
    )
    if moment is None:
        raise AirflowFailException("lookback_days needs the run's date, and the context has no logical_date.")
    return datetime.fromtimestamp(moment.timestamp(), MOSCOW).date()
