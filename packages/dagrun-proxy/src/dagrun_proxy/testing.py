"""Checks that an origin's author can run against a plugin, with any test runner."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from dagrun_proxy import _values as values
from dagrun_proxy.engine.subscriptions import SubscriptionLike, parse_subscriptions
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    ObservationWindow,
    PartitionRange,
    Problem,
    RunState,
    Subscription,
)
from dagrun_proxy.origins.base import (
    OriginContractError,
    ReportsUnsuccessfulRuns,
    RunOrigin,
)
from dagrun_proxy.origins.checks import check_run, read_pages

__all__ = ["check_origin"]

_Runs = Iterable[ExternalRunEvent]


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
    _check_metadata(runs)
    _check_page_sizes(origin, request, runs)
    _check_windows(origin, request, runs)
    _check_each_alone(origin, request, runs)
    if isinstance(origin, ReportsUnsuccessfulRuns):
        _check_unsuccessful_runs(origin, request, runs)
    return runs


def _check_metadata(runs: _Runs) -> None:
    for run in runs:
        try:
            values.json_object(run.metadata, f"the metadata of run {run.source_run_id!r}")
        except ValueError as error:
            raise OriginContractError(str(error)) from None


def _check_page_sizes(origin: RunOrigin, request: FetchRunsRequest, runs: _Runs) -> None:
    for size in (1, 2, 3):
        _expect(runs, read_pages(origin, replace(request, page_size=size)), f"with page_size={size}")


def _check_windows(origin: RunOrigin, request: FetchRunsRequest, runs: _Runs) -> None:
    window = request.window
    completion_times = sorted(run.observed_at for run in runs)
    middle = completion_times[len(completion_times) // 2]
    for half in (ObservationWindow(window.start, middle), ObservationWindow(middle, window.end)):
        found = read_pages(origin, replace(request, window=half))
        _expect(_completed_in(half, runs), found, f"with the window cut at {middle}")

    found = read_pages(origin, replace(request, window=ObservationWindow(window.start, None)))
    _expect(runs, _completed_in(window, found), "with an open-ended window")


def _check_each_alone(origin: RunOrigin, request: FetchRunsRequest, runs: _Runs) -> None:
    for subscription in request.subscriptions:
        own = [run for run in runs if run.subscription_alias == subscription.alias]
        found = read_pages(origin, replace(request, subscriptions=(subscription,)))
        _expect(own, found, f"with {subscription.alias!r} alone")


def _check_unsuccessful_runs(origin: ReportsUnsuccessfulRuns, request: FetchRunsRequest, runs: _Runs) -> None:
    subscriptions = {subscription.alias: subscription for subscription in request.subscriptions}
    changes = _checked(origin.fetch_changes(request), subscriptions)
    successes = [run for run in changes if run.state == RunState.SUCCESS]
    _expect(runs, _completed_in(request.window, successes), "from fetch_changes")

    for run in changes:
        subscription = subscriptions[run.subscription_alias]
        partition = subscription.partition_of(run)
        if partition is None:
            continue
        answer = origin.fetch_partitions([PartitionRange(subscription, partition, partition)], 2)
        found = {(each.source_run_id, each.state) for each in _checked(answer, subscriptions)}
        if (run.source_run_id, run.state) not in found:
            raise OriginContractError(f"fetch_partitions lacks run {run.source_run_id!r} at {partition}")


def _checked(answer: Iterable[ExternalRunEvent | Problem], subscriptions: Mapping[str, Subscription]) -> _Runs:
    runs = []
    for item in answer:
        if isinstance(item, Problem):
            raise OriginContractError(str(item))
        check_run(item, subscriptions)
        runs.append(item)
    return runs


def _completed_in(window: ObservationWindow, runs: _Runs) -> _Runs:
    return [run for run in runs if run.observed_at in window]


def _expect(expected: _Runs, found: _Runs, when: str) -> None:
    expected_keys = set(map(_key_of, expected))
    differences = expected_keys.symmetric_difference(map(_key_of, found))
    if not differences:
        return
    first = min(differences)
    alias, run_id, _ = first
    fault = "missing" if first in expected_keys else "unexpected"
    raise OriginContractError(f"{when}, run {run_id!r} of {alias!r} is {fault}")


def _key_of(run: ExternalRunEvent) -> tuple[str, str, datetime]:
    return run.subscription_alias, run.source_run_id, run.observed_at
