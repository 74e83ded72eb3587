"""What the built-in origins have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from dagrun_proxy.hooks.spans import Spans
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    RunState,
    Subscription,
)

Answer = Iterator[ExternalRunEvent | Problem]


class SchedulerOrigin(ABC):
    """An origin that reads a scheduler's API. A scheduler knows its jobs, and why and when each run was started."""

    reports_run_types = True
    reports_run_after = True
    can_be_watched = True
    watched_by_default = True

    @abstractmethod
    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]: ...

    @abstractmethod
    def fetch_changes(self, request: FetchRunsRequest) -> Answer: ...

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, chain(self.check_subscriptions(request.subscriptions), self.fetch_changes(request)))


def successes(request: FetchRunsRequest, changes: Iterable[ExternalRunEvent | Problem]) -> FetchRunsResult:
    """Derive the result of `fetch_runs` from that of `fetch_changes`."""
    runs = []
    for run in changes:
        if isinstance(run, Problem):
            raise RuntimeError(str(run))
        if run.state is RunState.SUCCESS and run.observed_at in request.window:
            runs.append(run)
    return FetchRunsResult(tuple(runs))


def blame(subscriptions: Iterable[Subscription], reason: str | Exception) -> list[Problem]:
    return [Problem("source", subscription.alias, str(reason)) for subscription in subscriptions]


def subscriptions_of(ranges: Sequence[PartitionRange]) -> list[Subscription]:
    return list({each.subscription.alias: each.subscription for each in ranges}.values())


def within(ranges: Sequence[PartitionRange], answer: Iterable[ExternalRunEvent | Problem]) -> Answer:
    """Keep the problems, and the runs that belong to these partitions."""
    subscriptions = {each.alias: each for each in subscriptions_of(ranges)}
    spans = defaultdict(list)
    for each in ranges:
        spans[each.subscription.alias].append((each.first, each.last))
    wanted = {alias: Spans(own) for alias, own in spans.items()}

    for item in answer:
        if isinstance(item, Problem):
            yield item
            continue
        partition = subscriptions[item.subscription_alias].partition_of(item)
        if partition and partition in wanted[item.subscription_alias]:
            yield item
