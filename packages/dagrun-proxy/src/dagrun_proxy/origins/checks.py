"""Read an origin's answers, and hold them to the contract."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from dagrun_proxy.hooks.paging import check_size
from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    ObservationWindow,
    RunState,
    Subscription,
)
from dagrun_proxy.origins.base import OriginContractError, RunOrigin

_MAX_FRUITLESS_PAGES = 1000
_MAX_PAGES = 100_000
_OPTIONAL_TIMES = ("logical_date", "data_interval_start", "data_interval_end", "run_after")


def read_pages(origin: RunOrigin, request: FetchRunsRequest) -> Iterator[ExternalRunEvent]:
    """Yield the runs of every page of `fetch_runs`, once each."""
    subscriptions = {subscription.alias: subscription for subscription in request.subscriptions}
    seen = set()
    pages_since_news = 0
    for page in _pages(origin, request):
        pages_since_news += 1
        for run in page.runs:
            check_run(run, subscriptions)
            _check_success_within(run, request.window)
            identity = (run.subscription_alias, run.source_run_id, run.logical_date, run.observed_at)
            if identity not in seen:
                seen.add(identity)
                check_size(len(seen))
                pages_since_news = 0
                yield run
        if pages_since_news >= _MAX_FRUITLESS_PAGES and page.next_page_token is not None:
            raise OriginContractError(f"the origin's pages do not end: {pages_since_news:,} in a row held nothing new")


def check_run(run: object, subscriptions: Mapping[str, Subscription]) -> None:
    """Raise `OriginContractError` unless `run` is a well-formed run of one of `subscriptions`."""
    if not isinstance(run, ExternalRunEvent):
        raise OriginContractError(f"a run must be an ExternalRunEvent, not {type(run).__name__}")
    subscription = subscriptions.get(run.subscription_alias)
    if subscription is None or subscription.origin_job_id != run.origin_job_id:
        raise OriginContractError(
            f"the job {run.origin_job_id!r} was not requested for the alias {run.subscription_alias!r}"
        )
    _check_time(run, "observed_at")
    for name in _OPTIONAL_TIMES:
        if getattr(run, name) is not None:
            _check_time(run, name)


def _pages(origin: RunOrigin, request: FetchRunsRequest) -> Iterator[FetchRunsResult]:
    tokens = {request.page_token}
    while True:
        page = origin.fetch_runs(request)
        if not isinstance(page, FetchRunsResult):
            raise OriginContractError(f"fetch_runs must return a FetchRunsResult, not {type(page).__name__}")
        yield page
        if page.next_page_token is None:
            return
        if page.next_page_token in tokens:
            raise OriginContractError("the origin repeated a page token, so its pages would never end")
        if len(tokens) >= _MAX_PAGES:
            raise OriginContractError(f"the origin's pages do not end: {len(tokens):,} were read")
        tokens.add(page.next_page_token)
        request = replace(request, page_token=page.next_page_token)


def _check_time(run: ExternalRunEvent, name: str) -> None:
    moment = getattr(run, name)
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise OriginContractError(
            f"{name} of run {run.source_run_id!r} must be a datetime with a time zone, not {moment!r}"
        )


def _check_success_within(run: ExternalRunEvent, window: ObservationWindow) -> None:
    if run.state != RunState.SUCCESS or run.observed_at not in window:
        raise OriginContractError(
            f"run {run.source_run_id!r} of {run.origin_job_id!r} is not a success completed in the "
            f"window from {window.start} to {window.end}"
        )
