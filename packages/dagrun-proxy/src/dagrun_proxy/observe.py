"""Read what the planner needs from both sides, in bulk, and plan."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from dagrun_proxy.config import Settings
from dagrun_proxy.models import (
    BEGINNING_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    ObservationWindow,
    PartitionRange,
    Problem,
    RunState,
    Span,
    Subscription,
)
from dagrun_proxy.origins.base import (
    OriginContractError,
    ReportsUnsuccessfulRuns,
    RunOrigin,
    check_run,
    read_pages,
)
from dagrun_proxy.paging import TICK, Spans, check_size, points
from dagrun_proxy.plan import Action, ProxyRun, Step, find_gaps, plan, released, succeeded
from dagrun_proxy.synthesis import Schedule
from dagrun_proxy.target import Target

log = logging.getLogger(__name__)

Runs = dict[datetime, list[ExternalRunEvent]]
# What a window shows is enough to create a run. These actions depend on all of a partition's runs.
_NEEDS_REREAD = (Action.REPLACE, Action.WITHDRAW, Action.MIRROR)


@dataclass
class Observation:
    """Source runs by alias and partition."""

    runs: dict[str, Runs] = field(default_factory=dict)
    dateless: list[ExternalRunEvent] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Observer:
    def __init__(self, settings: Settings, origin: RunOrigin, target: Target) -> None:
        self._settings = settings
        self._origin = origin
        self._target = target
        self._subscriptions = {subscription.alias: subscription for subscription in settings.subscriptions}

    def observe(self, windows: Mapping[str, ObservationWindow]) -> Observation:
        """Read each alias's window. Aliases with the same window share their queries."""
        groups = defaultdict(list)
        for alias, window in windows.items():
            groups[window].append(self._subscriptions[alias])
        seen = Observation()
        for window, subscriptions in groups.items():
            request = FetchRunsRequest(tuple(subscriptions), window, self._settings.page_size)
            if isinstance(self._origin, ReportsUnsuccessfulRuns):
                self._gather(seen, subscriptions, partial(self._origin.fetch_changes, request))
            else:
                self._gather(seen, subscriptions, partial(read_pages, self._origin, request))
        return seen

    def refresh(self, seen: Observation, since: datetime) -> list[Problem]:
        """Bring the partitions of `seen` up to date. An alias that cannot be read loses them."""
        news = self.observe(dict.fromkeys(seen.runs, ObservationWindow(since, None)))
        # Read whole, not merged: a table without run ids gives all of a date's attempts the same one.
        ranges = [
            _range_of(self._subscriptions[alias], date, seen.runs[alias][date] + changed[date])
            for alias, changed in news.runs.items()
            for date in changed.keys() & seen.runs[alias].keys()
        ]
        problems = news.problems + self._reread(seen.runs, ranges)
        for problem in problems:
            seen.runs.pop(problem.alias, None)
        return problems

    def plan(self, observed: Mapping[str, Runs], survey: Span | None = None) -> tuple[list[Step], list[Problem]]:
        """Plan for the observed partitions and their gaps. With `survey`, for all that lie in it as well."""
        source = {alias: dict(runs) for alias, runs in observed.items()}
        target = self._read_target(source, [survey] if survey else [])
        gaps, ranges = {}, []
        for alias, runs in source.items():
            subscription, proxies = self._subscriptions[alias], target[alias]
            gaps[alias] = find_gaps(subscription, runs, proxies)
            wide = [
                PartitionRange(subscription, gap.baseline + TICK, gap.observed - TICK, gap.period)
                for gap in gaps[alias]
            ]
            if survey:
                wide.append(PartitionRange(subscription, *survey))
                runs |= {date: [] for date in proxies if date >= survey[0] and date not in runs}
            draft, _ = plan(subscription, runs, proxies, withdraw=self._settings.withdraw)
            # A wide range alone may not find a known run again, whose partition would then look absent.
            replaced = Spans((each.first, each.last) for each in wide)
            ranges += wide + [
                _range_of(subscription, step.partition, runs[step.partition], step.proxy)
                for step in draft
                if step.action in _NEEDS_REREAD or step.partition in replaced
            ]

        problems = self._reread(source, ranges)
        uncertain = {problem.alias for problem in problems}
        steps = []
        for alias, runs in source.items():
            planned, refused = plan(
                self._subscriptions[alias], runs, target[alias], gaps[alias], withdraw=self._settings.withdraw
            )
            if alias in uncertain:
                planned = [step for step in planned if not (step.gap or step.action in _NEEDS_REREAD)]
            steps += planned
            problems += refused
        return steps, problems

    def _read_target(self, source: Mapping[str, Runs], extra: list[Span]) -> dict[str, dict[datetime, ProxyRun]]:
        """Read the target at the observed partitions and, for synthesis, back to the last released one."""
        wanted = {alias: [*extra, *points(runs)] for alias, runs in source.items()}
        searches = {}
        for alias, runs in source.items():
            subscription = self._subscriptions[alias]
            schedule = Schedule.of(subscription.missing_dagrun_policy)
            if schedule and (ends := sorted(filter(schedule.holds, succeeded(subscription, runs)))):
                reach = 2 * (schedule.interval_from(ends[0])[1] - ends[0])
                searches[alias] = schedule, ends[0], reach
                wanted[alias].append((ends[0] - reach, ends[-1]))
        target = self._target.read(wanted)
        while searches:
            further = {}
            for alias, (schedule, first, reach) in list(searches.items()):
                whole = first - BEGINNING_OF_TIME
                near = (date for date in released(target[alias]) if first - reach <= date < first)
                if reach >= whole or any(map(schedule.holds, near)):
                    del searches[alias]
                else:
                    searches[alias] = schedule, first, min(32 * reach, whole)
                    further[alias] = [(first - searches[alias][2], first - reach)]
            for alias, proxies in self._target.read(further).items():
                target[alias] |= proxies
        return target

    def _reread(self, source: Mapping[str, Runs], ranges: Sequence[PartitionRange]) -> list[Problem]:
        """Replace what a window showed of these partitions with all that the source has for them now."""
        if not ranges or not isinstance(self._origin, ReportsUnsuccessfulRuns):
            return []
        spans = defaultdict(list)
        for each in ranges:
            spans[each.subscription.alias].append((each.first, each.last))
        fresh = Observation()
        fetch = partial(self._origin.fetch_partitions, ranges, self._settings.page_size)
        self._gather(fresh, [self._subscriptions[alias] for alias in spans], fetch)
        for alias in spans.keys() - {problem.alias for problem in fresh.problems}:
            wanted, runs = Spans(spans[alias]), fresh.runs.get(alias, {})
            source[alias].update({date: runs.get(date, []) for date in {*source[alias], *runs} if date in wanted})
        return fresh.problems

    def _gather(
        self,
        seen: Observation,
        asked: Sequence[Subscription],
        fetch: Callable[[], Iterable[ExternalRunEvent | Problem]],
    ) -> None:
        subscriptions = {subscription.alias: subscription for subscription in asked}
        try:
            for count, run in enumerate(fetch(), 1):
                check_size(count)
                if isinstance(run, Problem):
                    seen.problems.append(run)
                    continue
                check_run(run, subscriptions)
                if partition := subscriptions[run.subscription_alias].partition_of(run):
                    seen.runs.setdefault(run.subscription_alias, {}).setdefault(partition, []).append(run)
                elif run.state == RunState.SUCCESS:
                    seen.dateless.append(run)
        except OriginContractError:
            raise
        except Exception as error:  # a plugin may raise anything
            log.debug("The origin failed", exc_info=True)
            seen.problems += [Problem("source", alias, str(error) or repr(error)) for alias in subscriptions]
            for alias in subscriptions:
                seen.runs.pop(alias, None)  # part of an answer may show a gap that is not there


def _range_of(
    subscription: Subscription, partition: datetime, runs: Sequence[ExternalRunEvent], proxy: ProxyRun | None = None
) -> PartitionRange:
    intervals = [(run.data_interval_start, run.data_interval_end) for run in runs]
    dates = [run.logical_date for run in runs]
    if proxy:
        intervals.append(proxy.interval or (None, None))
        dates.append(proxy.source_logical_date)
    longest = max((end - start for start, end in intervals if start and end), default=timedelta(0))
    return PartitionRange(subscription, partition, partition, longest, tuple(filter(None, dates)))
