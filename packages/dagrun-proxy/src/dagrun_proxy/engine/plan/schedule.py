"""The partitions that a source is expected to have. Airflow's own timetable gives the dates, daylight saving too."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import NamedTuple

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from dagrun_proxy.models import MissingDAGRunPolicy, Span, utc


class Slot(NamedTuple):
    """A partition, with its neighbours on the schedule."""

    previous: datetime
    partition: datetime
    next: datetime


class Schedule:
    def __init__(self, cron: str, timezone: str) -> None:
        try:
            self._timetable = CronDataIntervalTimetable(cron, timezone)
            self.interval_from(datetime(2020, 1, 1, tzinfo=UTC))
        except ValueError as error:
            raise ValueError(f"the cron expression {cron!r} is not valid: {error}") from None

    @lru_cache(maxsize=2**16)  # noqa: B019 (schedules live as long as the process)
    def interval_from(self, moment: datetime) -> Span:
        """Return the first interval that starts at or after `moment`."""
        return self._next_interval(last=None, earliest=pendulum.instance(moment))

    def holds(self, partition: datetime) -> bool:
        start, _ = self.interval_from(partition)
        return start == partition

    def slots_between(self, first: datetime, last: datetime) -> Iterator[Slot]:
        """Yield the partitions strictly between two that are on the schedule."""
        previous, partition = self.interval_from(first)
        while partition < last:
            interval = DataInterval(pendulum.instance(previous), pendulum.instance(partition))
            _, following = self._next_interval(last=interval, earliest=None)
            yield Slot(previous, partition, following)
            previous, partition = partition, following

    def _next_interval(self, last: DataInterval | None, earliest: pendulum.DateTime | None) -> Span:
        restriction = TimeRestriction(earliest, latest=None, catchup=True)
        info = self._timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None or info.data_interval is None:
            raise ValueError("it never fires")
        return utc(info.data_interval.start), utc(info.data_interval.end)


@cache
def schedule_of(policy: MissingDAGRunPolicy) -> Schedule | None:
    """Return the schedule to fill gaps on. `None` if the policy asks for no synthesis."""
    if not policy.cron:
        return None
    return Schedule(policy.cron, policy.timezone or "UTC")
