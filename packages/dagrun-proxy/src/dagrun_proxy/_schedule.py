"""The ticks of a cron expression. Airflow's own timetable gives them, so they match a DAG's across daylight saving."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from dagrun_proxy import _values as values
from dagrun_proxy.models import Span, utc

LONGEST_CLOCK_CHANGE = timedelta(hours=2)


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str

    @lru_cache(maxsize=2**16)  # noqa: B019 (schedules live as long as the process)
    def interval_from(self, moment: datetime) -> Span:
        """Return the first tick at or after `moment`, and the one after it."""
        first = self._next_interval(last=None, earliest=self._safely_before(moment))
        return next((start, end) for start, end in self._walk(first) if start >= moment)

    def holds(self, moment: datetime) -> bool:
        tick, _ = self.interval_from(moment)
        return tick == moment

    def intervals_from(self, moment: datetime) -> Iterator[Span]:
        """Yield each tick with its successor, without end, from the first tick at or after `moment`."""
        return self._walk(self.interval_from(moment))

    def interval_around(self, moment: datetime) -> Span:
        """Return the last tick at or before `moment`, and the first one after it."""
        # Looking back is inexact when the clocks change, so it only gives a place to walk forward from.
        earlier = _timetable(self).infer_manual_data_interval(run_after=self._safely_before(moment)).start
        return next((start, end) for start, end in self.intervals_from(utc(earlier)) if end > moment)

    def _safely_before(self, moment: datetime) -> pendulum.DateTime:
        """Airflow 3.1 misses a tick near the hour that the clocks skip, unless it comes to it from an earlier time."""
        now = pendulum.instance(utc(moment))
        earlier = now - LONGEST_CLOCK_CHANGE
        if earlier.in_timezone(self.timezone).utcoffset() != now.in_timezone(self.timezone).utcoffset():
            return earlier
        return now - timedelta.resolution

    def _walk(self, first: Span) -> Iterator[Span]:
        start, end = first
        while True:
            yield start, end
            last = DataInterval(pendulum.instance(start), pendulum.instance(end))
            start, end = self._next_interval(last, earliest=None)

    def _next_interval(self, last: DataInterval | None, earliest: pendulum.DateTime | None) -> Span:
        restriction = TimeRestriction(earliest, latest=None, catchup=True)
        info = _timetable(self).next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None or info.data_interval is None:
            raise ValueError("it never fires")
        return utc(info.data_interval.start), utc(info.data_interval.end)


def parse_schedule(cron: object, timezone: object, prefix: str = "") -> Schedule:
    """Read a schedule as people type it. Errors name the settings `cron` and `timezone`, after `prefix`."""
    expression = " ".join(values.text(cron, f"{prefix}cron").lower().split())
    schedule = Schedule(expression, values.time_zone(timezone, f"{prefix}timezone").key)
    try:
        schedule.interval_from(datetime(2020, 1, 1, tzinfo=UTC))
    except ValueError as error:
        raise ValueError(f"the cron expression {expression!r} is not valid: {error}") from None
    return schedule


@cache
def _timetable(schedule: Schedule) -> CronDataIntervalTimetable:
    return CronDataIntervalTimetable(schedule.cron, schedule.timezone)
