"""Read a window through an origin's `fetch_runs`, with whichever release is installed."""

from dataclasses import replace
from datetime import datetime
from pkgutil import resolve_name

from probe import ARGUMENTS, measure

from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Subscription

origin = resolve_name(f"dagrun_proxy.origins.{ARGUMENTS['origin']}")(conn_id=ARGUMENTS["conn_id"])
subscriptions = tuple(Subscription(**each) for each in ARGUMENTS["subscriptions"])
window = ObservationWindow(*map(datetime.fromisoformat, ARGUMENTS["window"]))


def read():
    """Return the number of runs, and a sum over them that ignores their order."""
    request, runs = FetchRunsRequest(subscriptions, window, ARGUMENTS["page_size"]), []
    while True:
        page = origin.fetch_runs(request)
        runs += page.runs
        if page.next_page_token is None:
            return len(runs), sum(int(run.logical_date.timestamp() + run.observed_at.timestamp()) for run in runs)
        request = replace(request, page_token=page.next_page_token)


measure(read)
