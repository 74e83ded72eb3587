"""The Origin contract, and the checks that hold an origin to it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Protocol, runtime_checkable

from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    RunState,
    Subscription,
)
from dagrun_proxy.paging import check_size

_MAX_FRUITLESS_PAGES = 1000
_MAX_PAGES = 100_000
_TIMES = ("observed_at", "logical_date", "data_interval_start", "data_interval_end")


class OriginContractError(RuntimeError):
    """An origin broke the contract, so nothing that it returned can be trusted."""


@runtime_checkable
class RunOrigin(Protocol):
    """A source of run history. Its constructor takes `conn_id`. There is no need to inherit from this.

    An origin may also have `close()`, and a static `validate_subscription(subscription)` that raises
    `ValueError` when the DAG is parsed.
    """

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        """Return a page of the successful runs whose completion time lies in the request's window."""


@runtime_checkable
class ReportsUnsuccessfulRuns(RunOrigin, Protocol):
    """The optional second capability. It enables withdrawal, mirrored failures and safe synthesis.

    Both methods page by themselves, and may yield a `Problem` to report one alias without stopping the rest.
    """

    def fetch_changes(self, request: FetchRunsRequest) -> Iterable[ExternalRunEvent | Problem]:
        """Yield the runs, in any state, that finished or changed in the window, and the unfinished ones."""

    def fetch_partitions(
        self, ranges: Sequence[PartitionRange], page_size: int
    ) -> Iterable[ExternalRunEvent | Problem]:
        """Yield every run of these partitions, in any state and of any age. Others are ignored."""


def successes(request: FetchRunsRequest, changes: Iterable[ExternalRunEvent | Problem]) -> FetchRunsResult:
    """Derive the result of `fetch_runs` from that of `fetch_changes`."""
    runs = []
    for run in changes:
        if isinstance(run, Problem):
            raise RuntimeError(str(run))
        if run.state is RunState.SUCCESS and run.observed_at in request.window:
            runs.append(run)
    return FetchRunsResult(tuple(runs))


def read_pages(origin: RunOrigin, request: FetchRunsRequest) -> Iterator[ExternalRunEvent]:
    """Yield the runs of every page of `fetch_runs`, once each."""
    subscriptions = {subscription.alias: subscription for subscription in request.subscriptions}
    tokens, seen, fruitless = {request.page_token}, set(), 0
    while True:
        result = origin.fetch_runs(request)
        if not isinstance(result, FetchRunsResult):
            raise OriginContractError(f"fetch_runs must return a FetchRunsResult, not {type(result).__name__}")
        fruitless += 1
        for run in result.runs:
            check_run(run, subscriptions)
            if run.state != RunState.SUCCESS or run.observed_at not in request.window:
                raise OriginContractError(
                    f"run {run.source_run_id!r} of {run.origin_job_id!r} is not a success completed in the "
                    f"window from {request.window.start} to {request.window.end}"
                )
            if (key := (run.subscription_alias, run.source_run_id, run.logical_date, run.observed_at)) in seen:
                continue
            seen.add(key)
            check_size(len(seen))
            fruitless = 0
            yield run
        if result.next_page_token is None:
            return
        if result.next_page_token in tokens:
            raise OriginContractError("the origin repeated a page token, so its pages would never end")
        if fruitless >= _MAX_FRUITLESS_PAGES or len(tokens) >= _MAX_PAGES:
            raise OriginContractError(f"the origin's pages do not end: {len(tokens):,} were read")
        tokens.add(result.next_page_token)
        request = replace(request, page_token=result.next_page_token)


def check_run(run: object, subscriptions: Mapping[str, Subscription]) -> None:
    """Raise `OriginContractError` unless `run` is a well-formed run of one of `subscriptions`."""
    if not isinstance(run, ExternalRunEvent):
        raise OriginContractError(f"a run must be an ExternalRunEvent, not {type(run).__name__}")
    subscription = subscriptions.get(run.subscription_alias)
    if subscription is None or subscription.origin_job_id != run.origin_job_id:
        raise OriginContractError(
            f"the job {run.origin_job_id!r} was not requested for the alias {run.subscription_alias!r}"
        )
    for name in _TIMES:
        moment = getattr(run, name)
        is_aware = isinstance(moment, datetime) and moment.tzinfo is not None
        if not is_aware and (moment is not None or name == "observed_at"):
            raise OriginContractError(
                f"{name} of run {run.source_run_id!r} must be a datetime with a time zone, not {moment!r}"
            )
