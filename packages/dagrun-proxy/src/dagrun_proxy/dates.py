"""Functions for `ExternalTaskSensor(execution_date_fn=...)`, for a consumer whose schedule is not its upstream's."""

from collections.abc import Callable
from datetime import datetime, timedelta

import pendulum

from dagrun_proxy._schedule import parse_schedule
from dagrun_proxy.models import utc

__all__ = ["every", "latest"]

MAX_TICKS = 10_000


def latest(cron: str, timezone: str = "UTC") -> Callable[[datetime], datetime]:
    """Wait for the last tick at or before the consumer's date.

    Args:
        cron: The upstream's schedule.
        timezone: The time zone of `cron`.
    """
    schedule = parse_schedule(cron, timezone)

    def last_tick(logical_date: datetime) -> datetime:
        tick, _ = schedule.interval_around(_checked(logical_date))
        return tick

    return last_tick


def every(cron: str, over: timedelta, timezone: str = "UTC") -> Callable[[datetime], list[datetime]]:
    """Wait for every tick from the consumer's date up to, but not including, that date plus `over`.

    A negative `over` looks back: from that date plus `over` up to, but not including, the consumer's date.
    Whole days in `over` are calendar days in `timezone`, so a day has 23 or 25 hours when the clocks change.
    The sensor fails if there is no tick, since it would otherwise pass without waiting for anything.

    Args:
        cron: The upstream's schedule.
        over: How far the consumer's period reaches.
        timezone: The time zone of `cron`.
    """
    schedule = parse_schedule(cron, timezone)
    if not isinstance(over, timedelta) or not over:
        raise ValueError(f"over must be a timedelta other than zero, not {over!r}")

    def ticks(logical_date: datetime) -> list[datetime]:
        date = _checked(logical_date)
        start, end = sorted([date, _moved(date, over, schedule.timezone)])
        period = f"from {start.isoformat()} to {end.isoformat()}"
        found: list[datetime] = []
        for tick, _ in schedule.intervals_from(start):
            if tick >= end:
                break
            if len(found) == MAX_TICKS:
                raise ValueError(f"{schedule.cron!r} has more than {MAX_TICKS:,} ticks {period}; shorten `over`")
            found.append(tick)
        if not found:
            raise ValueError(f"{schedule.cron!r} has no tick {period}, so there is nothing to wait for")
        return found

    return ticks


def _checked(logical_date: datetime | None) -> datetime:
    if logical_date is None:
        raise ValueError("this run has no logical date to line up with its upstream's; trigger it with one")
    return utc(logical_date)


def _moved(date: datetime, over: timedelta, timezone: str) -> datetime:
    days = int(over / timedelta(days=1))
    same_time_of_day = pendulum.instance(date).in_timezone(timezone).add(days=days)
    return utc(same_time_of_day) + (over - timedelta(days=days))
