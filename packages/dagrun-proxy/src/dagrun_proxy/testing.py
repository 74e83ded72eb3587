"""Checks that an origin's author can run against a plugin, with any test runner."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from dagrun_proxy import values
from dagrun_proxy.config import SubscriptionLike, parse_subscriptions
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    ObservationWindow,
    PartitionRange,
    Problem,
    RunState,
)
from dagrun_proxy.origins.base import (
    OriginContractError,
    ReportsUnsuccessfulRuns,
    RunOrigin,
    check_run,
    read_pages,
)

__all__ = ["check_origin"]

_Key = tuple[str, str, datetime]


def check_origin(
    origin: RunOrigin, subscriptions: Iterable[SubscriptionLike], window: ObservationWindow
) -> list[ExternalRunEvent]:
    """Hold an origin to the contract, against a source that does not change meanwhile.

    It checks that runs are well formed, that no page size changes the result, that a window includes its
    start and excludes its end, that an open-ended window works, and that each subscription can be read alone.
    With the second capability, it checks that all three methods agree.

    Args:
        origin: The origin, connected to test data.
        subscriptions: As the operator takes them.
        window: It must hold at least two successful runs. Include runs that share a completion time.

    Returns:
        The successful runs, to compare with the test data.

    Raises:
        OriginContractError: A check failed. The message names the rule and a run that shows it.
    """
    request = FetchRunsRequest(parse_subscriptions(subscriptions), window, page_size=1000)
    runs = list(read_pages(origin, request))
    if len(runs) < 2:
        raise OriginContractError(f"the checks need two or more successful runs, and found {len(runs)}")
    for run in runs:
        try:
            values.json_object(run.metadata, f"the metadata of run {run.source_run_id!r}")
        except ValueError as error:
            raise OriginContractError(str(error)) from None

    for size in (1, 2, 3):
        _expect(runs, read_pages(origin, replace(request, page_size=size)), f"with page_size={size}")
    middle = sorted(run.observed_at for run in runs)[len(runs) // 2]
    for part in (ObservationWindow(window.start, middle), ObservationWindow(middle, window.end)):
        inside = [run for run in runs if run.observed_at in part]
        _expect(inside, read_pages(origin, replace(request, window=part)), f"with the window cut at {middle}")
    endless = read_pages(origin, replace(request, window=ObservationWindow(window.start, None)))
    _expect(runs, (run for run in endless if run.observed_at in window), "with an open-ended window")
    for subscription in request.subscriptions:
        own = [run for run in runs if run.subscription_alias == subscription.alias]
        alone = read_pages(origin, replace(request, subscriptions=(subscription,)))
        _expect(own, alone, f"with {subscription.alias!r} alone")
    if isinstance(origin, ReportsUnsuccessfulRuns):
        _check_second_capability(origin, request, runs)
    return runs


def _check_second_capability(
    origin: ReportsUnsuccessfulRuns, request: FetchRunsRequest, runs: list[ExternalRunEvent]
) -> None:
    subscriptions = {subscription.alias: subscription for subscription in request.subscriptions}

    def checked(answer: Iterable[ExternalRunEvent | Problem]) -> Iterable[ExternalRunEvent]:
        for run in answer:
            if isinstance(run, Problem):
                raise OriginContractError(str(run))
            check_run(run, subscriptions)
            yield run

    changes = list(checked(origin.fetch_changes(request)))
    won = (run for run in changes if run.state == RunState.SUCCESS and run.observed_at in request.window)
    _expect(runs, won, "from fetch_changes")
    for run in changes:
        subscription = subscriptions[run.subscription_alias]
        if partition := subscription.partition_of(run):
            found = checked(origin.fetch_partitions([PartitionRange(subscription, partition, partition)], 2))
            if (run.source_run_id, run.state) not in ((each.source_run_id, each.state) for each in found):
                raise OriginContractError(f"fetch_partitions lacks run {run.source_run_id!r} at {partition}")


def _expect(expected: Iterable[ExternalRunEvent], found: Iterable[ExternalRunEvent], when: str) -> None:
    def keys(runs: Iterable[ExternalRunEvent]) -> set[_Key]:
        return {(run.subscription_alias, run.source_run_id, run.observed_at) for run in runs}

    wanted, got = keys(expected), keys(found)
    for alias, run_id, completed in sorted(wanted ^ got):
        fault = "missing" if (alias, run_id, completed) in wanted else "unexpected"
        raise OriginContractError(f"{when}, run {run_id!r} of {alias!r} is {fault}")
