"""How often the collector's own DAG runs."""

from datetime import datetime, timedelta
from itertools import product
from typing import Any

import pendulum
from croniter import croniter  # type: ignore[import-untyped,unused-ignore]

from dagrun_proxy.models import utc


def period_before(moment: datetime, timetable: object) -> timedelta | None:
    """Return the length of a cron or timedelta schedule's latest period. `None` for any other schedule."""
    if delta := _setting(timetable, "delta"):
        return moment - utc(moment - delta)
    if expression := _setting(timetable, "expression"):
        return _cron_period_before(moment, expression, _setting(timetable, "timezone"))
    periods = [period_before(moment, part) for part in _setting(timetable, "timetables") or ()]
    return max(filter(None, periods), default=None)


def _setting(timetable: object, name: str) -> Any:
    # Timetables offer no public way to look back, and before Airflow 3.2 no public settings either.
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)


def _cron_period_before(moment: datetime, expression: str, timezone: Any) -> timedelta:
    just_after = pendulum.instance(moment + timedelta(seconds=1)).in_timezone(timezone)
    # By the wall clock, because croniter before 6.1 is an hour out after a change of the clocks.
    firings = croniter(expression, datetime.combine(just_after.date(), just_after.time()))
    last = firings.get_prev(datetime).replace(tzinfo=just_after.tzinfo)
    before = firings.get_prev(datetime).replace(tzinfo=just_after.tzinfo)
    # Near such a change a wall-clock time has two meanings. The longest period leaves no hole.
    return max(end - start for start, end in product(_meanings(before), _meanings(last)))


def _meanings(local: datetime) -> list[datetime]:
    return [utc(local.replace(fold=0)), utc(local.replace(fold=1))]
