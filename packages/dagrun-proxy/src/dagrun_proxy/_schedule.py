"""The ticks of a cron expression. Airflow's own timetable gives them, so they match a DAG's across daylight saving."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import pairwise

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

from dagrun_proxy import _values as values
from dagrun_proxy.models import Span, utc

_LONGEST_CLOCK_CHANGE = timedelta(hours=2)
_ANY_TIME = TimeRestriction(earliest=None, latest=None, catchup=True)


@dataclass(frozen=True)
class Schedule:
    """Airflow is exact across a change of the clocks only when it walks forward, so each answer comes from a walk."""

    cron: str
    timezone: str

    def intervals_from(self, moment: datetime) -> Iterator[Span]:
        """Yield each tick with its successor, without end, from the first tick at or after `moment`."""
        ticks = self._ticks_after(self._safely_before(moment))
        return pairwise(tick for tick in ticks if tick >= moment)

    @lru_cache(maxsize=2**16)  # noqa: B019 (schedules live as long as the process)
    def interval_from(self, moment: datetime) -> Span:
        """Return the first tick at or after `moment`, and the one after it."""
        return next(self.intervals_from(moment))

    def holds(self, moment: datetime) -> bool:
        tick, _ = self.interval_from(moment)
        return tick == moment

    def interval_around(self, moment: datetime) -> Span:
        """Return the last tick at or before `moment`, and the first one after it."""
        earlier = _backward(self).infer_manual_data_interval(run_after=self._safely_before(moment)).start
        return next((start, end) for start, end in self.intervals_from(utc(earlier)) if end > moment)

    def _safely_before(self, moment: datetime) -> pendulum.DateTime:
        """Return where to start a walk to `moment`. One that starts in a skipped or repeated hour misses ticks."""
        start = pendulum.instance(utc(moment))
        before = (start - _LONGEST_CLOCK_CHANGE).in_timezone(self.timezone)
        after = (start + _LONGEST_CLOCK_CHANGE).in_timezone(self.timezone)
        if before.utcoffset() != after.utcoffset():
            return start - 2 * _LONGEST_CLOCK_CHANGE
        return start - timedelta.resolution

    def _ticks_after(self, moment: pendulum.DateTime) -> Iterator[datetime]:
        timetable = _forward(self)
        last = DataInterval.exact(moment)
        while True:
            run = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=_ANY_TIME)
            if run is None or run.data_interval is None:
                raise ValueError("it never fires")
            last = run.data_interval
            yield utc(last.end)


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
def _forward(schedule: Schedule) -> CronTriggerTimetable:
    """Not the interval timetable: on Airflow 3.1 that one can repeat an interval for ever when the clocks change."""
    return CronTriggerTimetable(schedule.cron, timezone=schedule.timezone)


@cache
def _backward(schedule: Schedule) -> CronDataIntervalTimetable:
    """Only this timetable can look back."""
    return CronDataIntervalTimetable(schedule.cron, schedule.timezone)
