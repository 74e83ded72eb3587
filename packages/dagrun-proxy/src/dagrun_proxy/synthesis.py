"""Gaps on a timetable. Pure: Airflow's own timetable gives the dates, daylight saving included."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import islice

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from dagrun_proxy.models import MissingDAGRunPolicy, utc

MAX_GAP = 10_000


@dataclass(frozen=True)
class Gap:
    """The partitions strictly between a released one and an observed one."""

    baseline: datetime
    observed: datetime
    period: timedelta


class Schedule:
    """The partitions that a source is expected to have."""

    def __init__(self, cron: str, timezone: str) -> None:
        try:
            self._timetable = CronDataIntervalTimetable(cron, timezone)
            self.interval_from(datetime(2020, 1, 1, tzinfo=UTC))
        except ValueError as error:
            raise ValueError(f"the cron expression {cron!r} is not valid: {error}") from None

    @staticmethod
    @cache
    def of(policy: MissingDAGRunPolicy) -> "Schedule | None":
        return Schedule(policy.cron, policy.timezone or "UTC") if policy.cron else None

    @lru_cache(maxsize=2**16)  # noqa: B019 (schedules live as long as the process)
    def interval_from(self, moment: datetime) -> tuple[datetime, datetime]:
        """Return the first interval that starts at or after `moment`."""
        return self._next_interval(None, moment)

    def holds(self, partition: datetime) -> bool:
        return self.interval_from(partition)[0] == partition

    def gaps(self, observed: Iterable[datetime], released: Iterable[datetime]) -> Iterator[Gap]:
        """Find the gap before each observed partition. One that is off schedule bounds no gap."""
        ends = sorted(filter(self.holds, observed))
        known = sorted({*ends, *released})
        for end in ends:
            earlier = (known[index] for index in range(bisect_left(known, end) - 1, -1, -1))
            baseline = next(filter(self.holds, earlier), None)
            if baseline and (following := self.interval_from(baseline)[1]) < end:
                yield Gap(baseline, end, following - baseline)

    def missing(self, gap: Gap, taken: Container[datetime], most: int) -> list[tuple[datetime, ...]] | None:
        """Return each partition not `taken` between its two neighbours, or `None` if there are over `most`."""
        free = (dates for dates in self._walk(gap) if dates[1] not in taken)
        found = list(islice(free, most + 1))
        return found if len(found) <= most else None

    def _walk(self, gap: Gap) -> Iterator[tuple[datetime, ...]]:
        before, partition = self.interval_from(gap.baseline)
        while partition < gap.observed:
            last = DataInterval(pendulum.instance(before), pendulum.instance(partition))
            after = self._next_interval(last, partition)[1]
            yield before, partition, after
            before, partition = partition, after

    def _next_interval(self, last: DataInterval | None, earliest: datetime) -> tuple[datetime, datetime]:
        restriction = TimeRestriction(None if last else pendulum.instance(earliest), None, catchup=True)
        info = self._timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None or info.data_interval is None:
            raise ValueError("it never fires")
        return utc(info.data_interval.start), utc(info.data_interval.end)
