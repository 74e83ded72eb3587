"""When the collector's own DAG runs."""

from datetime import datetime, timedelta
from typing import Any

from dagrun_proxy._schedule import Schedule
from dagrun_proxy.models import utc


def period_before(moment: datetime, timetable: object) -> timedelta | None:
    """Return the length of a cron or timedelta schedule's latest period. `None` for any other schedule."""
    if delta := _setting(timetable, "delta"):
        return moment - utc(moment - delta)
    if cron := _cron_of(timetable):
        last, _ = cron.interval_around(moment)
        before, _ = cron.interval_around(last - timedelta.resolution)
        return last - before
    periods = [period_before(moment, part) for part in _parts_of(timetable)]
    return max(filter(None, periods), default=None)


def next_run_after(moment: datetime, timetable: object) -> datetime | None:
    """Return when a cron or timedelta schedule is next due. `None` for any other schedule."""
    if delta := _setting(timetable, "delta"):
        return utc(moment + delta)
    if cron := _cron_of(timetable):
        _, following = cron.interval_around(moment)
        return following
    moments = [next_run_after(moment, part) for part in _parts_of(timetable)]
    return min(filter(None, moments), default=None)


def _cron_of(timetable: object) -> Schedule | None:
    expression = _setting(timetable, "expression")
    if not expression:
        return None
    zone = _setting(timetable, "timezone")
    # By its name, since schedules are cached and pendulum 3.1 cannot hash a zone.
    return Schedule(expression, getattr(zone, "key", zone))


def _parts_of(timetable: object) -> list[object]:
    return list(_setting(timetable, "timetables") or ())


def _setting(timetable: object, name: str) -> Any:
    # In a task a timetable cannot compute dates, and before Airflow 3.2 its settings are private.
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)
