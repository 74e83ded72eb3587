"""The types that pass between the collector and an origin."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagrun_proxy._schedule import Schedule

BEGINNING_OF_TIME = datetime(1900, 1, 1, tzinfo=UTC)
END_OF_TIME = datetime(3000, 1, 1, tzinfo=UTC)

Span = tuple[datetime, datetime]
"""A first and a last moment, both included."""


def utc(moment: datetime) -> datetime:
    """Return an aware moment as a plain `datetime` in UTC, so that equal moments hash and print alike."""
    if type(moment) is datetime and moment.tzinfo is UTC:
        return moment
    moment = moment.astimezone(UTC)
    return datetime.combine(moment.date(), moment.time(), UTC)


class RunState(StrEnum):
    """What became of a source run."""

    SUCCESS = "success"
    UNFINISHED = "unfinished"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class ExternalRunEvent:
    """One source run, as one subscription sees it. Every datetime carries a time zone.

    Attributes:
        origin: The origin's registered name.
        subscription_alias: The alias of the subscription that asked for this run.
        origin_job_id: That subscription's job.
        source_run_id: The run's id at the source.
        logical_date: The run's date. A run without one is skipped, counted and logged.
        observed_at: The completion time. For an unfinished run, any time.
        data_interval_start: The start of the run's data interval.
        data_interval_end: Its end.
        metadata: JSON for the proxy run's conf.
        state: Always a success in the result of `fetch_runs`.
        run_type: What a subscription's `run_types` is compared with.
        url: The run's page, for the proxy run's note.
        run_after: When the run was due to start, or was launched. `partition_by="run_after"` needs it.
        original_run_type: The type that the run had before a backfill reran it. It counts under that too.
        doubt: Why a run is reported as unfinished although it will not finish by itself, for `status`.
    """

    origin: str
    subscription_alias: str
    origin_job_id: str
    source_run_id: str
    logical_date: datetime | None
    observed_at: datetime
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    state: RunState = RunState.SUCCESS
    run_type: str | None = None
    url: str | None = None
    run_after: datetime | None = None
    original_run_type: str | None = None
    doubt: str | None = None

    @property
    def interval(self) -> tuple[datetime | None, datetime | None]:
        """The data interval. One of zero width, or one that starts after the logical date, is moved to start there.

        A run that is triggered by hand for a past date may be given the interval of the moment of the trigger.
        """
        start, end = self.data_interval_start, self.data_interval_end
        if self.logical_date is None or start is None:
            return start, end
        if start != end and start <= self.logical_date:
            return start, end
        if end is None:
            return self.logical_date, None
        return self.logical_date, utc(self.logical_date) + (utc(end) - utc(start))


@dataclass(frozen=True)
class MissingDAGRunPolicy:
    """What to do about partitions that have no source run.

    Attributes:
        mode: `ignore`, or `synthesize` to release them anyway.
        cron: The source's schedule.
        timezone: The time zone of `cron`.
        max_synthetic_dagruns: The most runs to invent in one gap.
    """

    mode: str = "ignore"
    cron: str | None = None
    timezone: str | None = None
    max_synthetic_dagruns: int | None = None


@dataclass(frozen=True)
class Subscription:
    """One source job, and the proxy DAG that stands for it.

    Attributes:
        alias: The proxy's DAG id.
        origin_job_id: The job's id at the source.
        metadata: JSON for the conf of every proxy run.
        missing_dagrun_policy: Whether gaps are filled.
        origin_options: Settings that the origin defines.
        partition_by: Which date of a source run becomes the proxy's logical date: `data_interval_start`,
            `data_interval_end`, `logical_date` or `run_after`. A run without an interval uses its logical date.
        run_types: The kinds of source run that count. Empty means all.
        mirror_failures: Turn a failed partition into a failed proxy run.
        align: With `partition_by="run_after"`, the schedule whose ticks the runs are moved back to.
        asset: The name of an asset on which each release emits an event.
    """

    alias: str
    origin_job_id: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    missing_dagrun_policy: MissingDAGRunPolicy = field(default_factory=MissingDAGRunPolicy)
    origin_options: Mapping[str, Any] = field(default_factory=dict)
    partition_by: str = "data_interval_start"
    run_types: tuple[str, ...] = ()
    mirror_failures: bool = False
    align: "Schedule | None" = None
    asset: str | None = None

    @property
    def newest_run_decides(self) -> bool:
        """Whether a partition's state is that of its newest run, and not the best of all its runs."""
        return self.partition_by == "run_after"

    def partition_of(self, run: ExternalRunEvent) -> datetime | None:
        """Return the logical date of the proxy run that stands for `run`. `None` if the run has no such date."""
        date = self._date_of(run)
        if date is None:
            return None
        if self.align:
            tick, _ = self.align.interval_around(utc(date))
            return tick
        return utc(date)

    def counts(self, run: ExternalRunEvent) -> bool:
        """Tell whether `run` is of a kind that this subscription follows."""
        return not self.run_types or run.run_type in self.run_types or run.original_run_type in self.run_types

    def _date_of(self, run: ExternalRunEvent) -> datetime | None:
        if self.partition_by == "run_after":
            return run.run_after
        if self.partition_by == "logical_date" or run.logical_date is None:
            return run.logical_date
        start, end = run.interval
        bound = start if self.partition_by == "data_interval_start" else end
        return bound or run.logical_date


@dataclass(frozen=True)
class ObservationWindow:
    """The completion times from `start` up to, but not including, `end`. No `end` means no limit."""

    start: datetime
    end: datetime | None

    def __contains__(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment < self.end)


@dataclass(frozen=True)
class FetchRunsRequest:
    """A request for one page of runs, for all of `subscriptions` at once."""

    subscriptions: tuple[Subscription, ...]
    window: ObservationWindow
    page_size: int
    page_token: str | None = None


@dataclass(frozen=True)
class FetchRunsResult:
    """One page of successful runs. The last page has no `next_page_token`."""

    runs: tuple[ExternalRunEvent, ...]
    next_page_token: str | None = None


@dataclass(frozen=True)
class PartitionRange:
    """The partitions of one subscription from `first` to `last`, both included.

    Attributes:
        subscription: Whose partitions.
        first: The earliest partition.
        last: The latest.
        interval: The longest data interval known here. A hint for sources that filter only by logical date.
        logical_dates: The logical dates of runs known to belong here. A hint, likewise.
    """

    subscription: Subscription
    first: datetime
    last: datetime
    interval: timedelta = timedelta(0)
    logical_dates: tuple[datetime, ...] = ()

    @property
    def run_after_span(self) -> Span:
        """With `partition_by="run_after"`, the earliest and latest `run_after` of these partitions' runs."""
        align = self.subscription.align
        if align is None or self.last >= END_OF_TIME:
            return self.first, self.last
        _, next_tick = align.interval_around(self.last)
        return self.first, next_tick - timedelta.resolution


@dataclass(frozen=True)
class Problem:
    """Something that keeps an alias from being fully delivered. `side` is `source` or `target`."""

    side: str
    alias: str
    reason: str

    def __str__(self) -> str:
        return f"[{self.side}] {self.alias}: {self.reason}"
