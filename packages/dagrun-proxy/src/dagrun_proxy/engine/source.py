"""Reading the source: an origin's answers, checked and grouped by alias and partition."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from dagrun_proxy.engine.plan.drafts import range_of
from dagrun_proxy.engine.plan.steps import SourceRuns
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.window import SETTLING_TIME
from dagrun_proxy.hooks.paging import check_size
from dagrun_proxy.hooks.spans import Spans
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    ObservationWindow,
    PartitionRange,
    Problem,
    RunState,
)
from dagrun_proxy.origins.base import (
    ChecksSubscriptions,
    MayReadTheTarget,
    OriginContractError,
    ReportsPausedJobs,
    ReportsUnsuccessfulRuns,
    RunOrigin,
)
from dagrun_proxy.origins.checks import check_run, read_pages

log = logging.getLogger(__name__)

_OWN_SOURCE = "this proxy is its own source. Point conn_id at the cluster that runs the real DAG."

_Answer = Iterable[ExternalRunEvent | Problem]


@dataclass(frozen=True)
class Reading:
    """What the source showed.

    Attributes:
        began: When reading began. Anything may have changed since.
        runs: By alias and partition.
        dateless: The successful runs that have no partition.
        problems: What could not be read.
    """

    began: datetime
    runs: dict[str, SourceRuns] = field(default_factory=dict)
    dateless: list[ExternalRunEvent] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed_aliases(self) -> set[str]:
        return {problem.alias for problem in self.problems}

    @property
    def unread_aliases(self) -> set[str]:
        """The aliases of which nothing at all could be read."""
        return self.failed_aliases - self.runs.keys()

    def runs_of(self, aliases: Iterable[str]) -> dict[str, SourceRuns]:
        return {alias: self.runs.get(alias, {}) for alias in sorted(aliases)}


class SourceReader:
    def __init__(self, settings: Settings, origin: RunOrigin) -> None:
        self._subscriptions = settings.by_alias
        self._page_size = settings.page_size
        self._origin = origin

    @property
    def can_reread(self) -> bool:
        return isinstance(self._origin, ReportsUnsuccessfulRuns)

    def read(self, windows: Mapping[str, ObservationWindow]) -> Reading:
        """Read each alias's window. Aliases with the same window share their queries."""
        aliases_by_window = defaultdict(list)
        for alias, window in windows.items():
            aliases_by_window[window].append(alias)

        whole = Reading(began=datetime.now(UTC))
        for window, aliases in aliases_by_window.items():
            subscriptions = tuple(self._subscriptions[alias] for alias in aliases)
            request = FetchRunsRequest(subscriptions, window, self._page_size)
            part = self._ask(aliases, partial(self._fetch_changes, request))
            whole.runs.update(part.runs)
            whole.dateless.extend(part.dateless)
            whole.problems.extend(part.problems)
        return whole

    def reread(self, known: Mapping[str, SourceRuns], ranges: Sequence[PartitionRange]) -> Reading:
        """Return `known`, with these partitions replaced by all that the source has for them now."""
        runs = dict(known)
        if not ranges or not isinstance(self._origin, ReportsUnsuccessfulRuns):
            return Reading(datetime.now(UTC), runs)

        spans_by_alias = defaultdict(list)
        for partitions in ranges:
            spans_by_alias[partitions.subscription.alias].append((partitions.first, partitions.last))
        fresh = self._ask(spans_by_alias, partial(self._origin.fetch_partitions, ranges, self._page_size))
        for alias in spans_by_alias.keys() - fresh.failed_aliases:
            runs[alias] = _replace_within(Spans(spans_by_alias[alias]), known[alias], fresh.runs.get(alias, {}))
        return Reading(fresh.began, runs, problems=fresh.problems)

    def refresh(self, old: Reading) -> Reading:
        """Bring the partitions of an old reading up to date. An alias that cannot be read loses them."""
        since_then = ObservationWindow(old.began - SETTLING_TIME, None)
        news = self.read(dict.fromkeys(old.runs, since_then))
        # A changed partition is read whole. Merging by run id would go wrong for a table that has no run ids.
        ranges = []
        for alias, changed in news.runs.items():
            for partition in changed.keys() & old.runs[alias].keys():
                runs = [*old.runs[alias][partition], *changed[partition]]
                ranges.append(range_of(self._subscriptions[alias], partition, runs))
        fresh = self.reread(old.runs, ranges)

        unreadable = news.failed_aliases | fresh.failed_aliases
        readable = fresh.runs_of(alias for alias in fresh.runs if alias not in unreadable)
        return Reading(news.began, readable, old.dateless, old.problems + news.problems + fresh.problems)

    def check(self, aliases: Collection[str]) -> list[Problem]:
        """Name the aliases whose job does not exist, if the origin can tell."""
        if not aliases or not isinstance(self._origin, ChecksSubscriptions):
            return []
        subscriptions = [self._subscriptions[alias] for alias in aliases]
        return self._ask(aliases, partial(self._origin.check_subscriptions, subscriptions)).problems

    def paused_aliases(self) -> set[str]:
        """Return the aliases whose job is paused, if the origin can tell."""
        if not isinstance(self._origin, ReportsPausedJobs):
            return set()
        jobs = self._origin.paused_jobs(list(self._subscriptions.values()))
        return {alias for alias, subscription in self._subscriptions.items() if subscription.origin_job_id in jobs}

    def refuse_own_source(self, alias: str, target_url: str, proxy_parsed_at: str | None) -> list[Problem]:
        """Return a problem if the alias reads the very DAG that it writes to, or if that cannot be told."""
        origin = self._origin

        def ask() -> _Answer:
            subscription = self._subscriptions[alias]
            if isinstance(origin, MayReadTheTarget) and origin.is_own_source(subscription, target_url, proxy_parsed_at):
                yield Problem("source", alias, _OWN_SOURCE)

        return self._ask([alias], ask).problems

    def _fetch_changes(self, request: FetchRunsRequest) -> _Answer:
        if isinstance(self._origin, ReportsUnsuccessfulRuns):
            return self._origin.fetch_changes(request)
        return read_pages(self._origin, request)

    def _ask(self, aliases: Collection[str], fetch: Callable[[], _Answer]) -> Reading:
        began = datetime.now(UTC)
        try:
            return self._group(fetch(), aliases, began)
        except OriginContractError:
            raise
        except Exception as error:  # a plugin may raise anything
            log.debug("The origin failed", exc_info=True)
            # What came before the failure is dropped: half an answer may show a gap that is not there.
            reason = str(error) or repr(error)
            return Reading(began, problems=[Problem("source", alias, reason) for alias in aliases])

    def _group(self, answer: _Answer, aliases: Collection[str], began: datetime) -> Reading:
        asked = {alias: self._subscriptions[alias] for alias in aliases}
        runs: dict[str, dict[datetime, list[ExternalRunEvent]]] = defaultdict(dict)
        dateless = []
        problems = []
        for count, item in enumerate(answer, 1):
            check_size(count)
            if isinstance(item, Problem):
                problems.append(item)
                continue
            check_run(item, asked)
            partition = asked[item.subscription_alias].partition_of(item)
            if partition:
                runs[item.subscription_alias].setdefault(partition, []).append(item)
            elif item.state == RunState.SUCCESS:
                dateless.append(item)
        return Reading(began, dict(runs), dateless, problems)


def _replace_within(spans: Spans, old: SourceRuns, fresh: SourceRuns) -> SourceRuns:
    runs = dict(old)
    for partition in old.keys() | fresh.keys():
        if partition in spans:
            runs[partition] = fresh.get(partition, [])
    return runs
