"""Read as much of the target as a plan needs: the observed partitions and, for synthesis, their baselines."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from dagrun_proxy._schedule import Schedule
from dagrun_proxy.engine.plan.steps import ProxyRuns, SourceRuns
from dagrun_proxy.engine.plan.synthesis import gap_ends, schedule_of
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.target.runs import RunReader, RunsByAlias
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.spans import points
from dagrun_proxy.models import BEGINNING_OF_TIME, Span, Subscription

_WIDENING = 32
_LONGEST_TICK = timedelta(days=32)


@dataclass
class _BaselineSearch:
    """A search for the latest released partition before the `first` observed one. It looks back by `reach`."""

    schedule: Schedule
    first: datetime
    last: datetime
    reach: timedelta

    @property
    def span(self) -> Span:
        return self.first - self.reach, self.last

    def is_over(self, runs: ProxyRuns) -> bool:
        earliest = self.first - self.reach
        if earliest <= BEGINNING_OF_TIME:
            return True
        for partition, run in runs.items():
            if earliest <= partition < self.first and run.releases and self.schedule.holds(partition):
                return True
        return False

    def widen(self) -> Span:
        """Look further back, and return the span that this adds."""
        searched_from = self.first - self.reach
        self.reach = min(_WIDENING * self.reach, self.first - BEGINNING_OF_TIME)
        return self.first - self.reach, searched_from


class TargetReader:
    def __init__(self, settings: Settings, hook: AirflowApiHook) -> None:
        self._subscriptions = settings.by_alias
        self._runs = RunReader(settings, hook)

    def read(self, source: Mapping[str, SourceRuns], survey: Span | None, *, after_an_edit: bool) -> RunsByAlias:
        """Return the runs that bear on the partitions of `source`. With `survey`, all that lie in it as well."""
        wanted = {}
        searches = {}
        for alias, runs in source.items():
            wanted[alias] = points(_possible_partitions(runs))
            if survey:
                wanted[alias].append(survey)
            if after_an_edit and runs and self._subscriptions[alias].partition_by == "run_after":
                # Another `align` may have put these runs at any tick nearby.
                wanted[alias].append((min(runs) - _LONGEST_TICK, max(runs) + _LONGEST_TICK))
            if search := _baseline_search(self._subscriptions[alias], runs):
                searches[alias] = search
                wanted[alias].append(search.span)

        found = self._runs.read(wanted)
        while searches := {alias: search for alias, search in searches.items() if not search.is_over(found[alias])}:
            further_back = {alias: [search.widen()] for alias, search in searches.items()}
            for alias, older in self._runs.read(further_back).items():
                found[alias].update(older)
        return found

    def unlistable(self) -> Mapping[str, str]:
        """Return the aliases whose runs the server could not list, each with the reason."""
        return self._runs.faults.reasons

    def damaged(self, aliases: Collection[str]) -> Mapping[str, set[datetime]]:
        return self._runs.damaged(aliases)


def _possible_partitions(source: SourceRuns) -> Iterator[datetime | None]:
    """Yield these partitions, and those at which earlier settings may have delivered their runs."""
    yield from source
    for run in chain.from_iterable(source.values()):
        yield from run.interval
        yield from (run.logical_date, run.data_interval_start, run.data_interval_end, run.run_after)


def _baseline_search(subscription: Subscription, source: SourceRuns) -> _BaselineSearch | None:
    schedule = schedule_of(subscription)
    if schedule is None:
        return None
    ends = gap_ends(subscription, schedule, source)
    if not ends:
        return None
    start, end = schedule.interval_from(ends[0])
    return _BaselineSearch(schedule, ends[0], ends[-1], reach=2 * (end - start))
