"""Find Prefect's flow runs."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from dagrun_proxy.hooks.paging import Listing, check_size
from dagrun_proxy.hooks.spans import EVER, TICK
from dagrun_proxy.models import BEGINNING_OF_TIME, ObservationWindow, RunState, Span
from dagrun_proxy.origins.prefect.api import PrefectApi

_FINAL = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]
_UNFINISHED = ["SCHEDULED", "PENDING", "RUNNING", "PAUSED", "CANCELLING"]
# Prefect files these under COMPLETED, although the work was not done or was undone.
_EMPTY_COMPLETIONS = {"skipped", "rolledback"}
# How long a server, and the smallest plan of Prefect Cloud, keep events. Cloud refuses a much longer search.
_EVENTS_LIFE = timedelta(days=7)


class _Creator(msgspec.Struct):
    type: str | None = None


class _State(msgspec.Struct):
    timestamp: datetime


class FlowRun(msgspec.Struct):
    id: str
    name: str
    flow_id: str
    deployment_id: str | None
    state_type: str | None
    state_name: str | None
    expected_start_time: datetime
    end_time: datetime | None
    auto_scheduled: bool
    parameters: dict[str, Any]
    latest_state: _State = msgspec.field(name="state")
    created_by: _Creator | None = None
    parent_task_run_id: str | None = None

    @property
    def ended_at(self) -> datetime:
        """The completion time, or the last change of a run that has none."""
        return self.end_time or self.latest_state.timestamp

    @property
    def state(self) -> RunState:
        if self.state_type not in _FINAL:
            return RunState.UNFINISHED
        if self.state_type == "COMPLETED" and (self.state_name or "").lower() not in _EMPTY_COMPLETIONS:
            return RunState.SUCCESS
        return RunState.FAILED

    @property
    def run_type(self) -> str:
        creator = self.created_by.type if self.created_by else None
        if self.auto_scheduled or creator == "SCHEDULE":
            return "scheduled"
        if creator == "AUTOMATION":
            return "asset_triggered"
        return "operator_triggered" if self.parent_task_run_id else "manual"

    @property
    def is_only_planned(self) -> bool:
        """Prefect creates a schedule's runs far ahead, and deletes them if the schedule changes."""
        return self.state_type == "SCHEDULED" and self.expected_start_time > datetime.now(UTC)


class _Page(msgspec.Struct):
    results: list[FlowRun]
    count: int


class _Resource(msgspec.Struct):
    id: str = msgspec.field(name="prefect.resource.id")


class _Event(msgspec.Struct):
    resource: _Resource


class _Events(msgspec.Struct):
    events: list[_Event]
    next_page: str | None = None


class RunReader:
    """Lists the runs of `flows`. With `deployments`, only those of deployments so named."""

    def __init__(self, api: PrefectApi, flows: Collection[str], deployments: Collection[str], page_size: int) -> None:
        self._api = api
        self._flows = sorted(flows)
        self._scope = {"flows": {"name": {"any_": self._flows}}}
        if deployments:
            self._scope["deployments"] = {"name": {"any_": sorted(deployments)}}
        self._page_size = min(page_size, api.largest_page)

    def changes(self, window: ObservationWindow) -> list[FlowRun]:
        """List the runs that are unfinished, or that reached a final state in the window."""
        now = datetime.now(UTC)
        ended = {"after_": window.start.isoformat()}
        if window.end:
            ended["before_"] = (window.end - TICK).isoformat()

        # Unfinished runs come first, so that one which ends meanwhile is in the second list.
        runs = self.due_in([(BEGINNING_OF_TIME, now)], state={"type": {"any_": _UNFINISHED}})
        runs += self.due_in(EVER, end_time=ended)
        if window.start < now - _EVENTS_LIFE:
            runs += self._ended_without_starting(window)
        found = {run.id: run for run in runs}
        # A run that a person moves from one final state to another keeps its old end time. Only an event shows it.
        marked = self._ids_in_events(window.start, min(window.end or now, now)) - found.keys()
        for ids in self._api.in_pages(marked):
            runs = self._api.search("/flow_runs/filter", {"flow_runs": {"id": {"any_": ids}}}, list[FlowRun])
            found |= {run.id: run for run in runs}
        return list(found.values())

    def due_in(self, spans: Iterable[Span], **filters: Mapping[str, object]) -> list[FlowRun]:
        """List the runs whose expected start time lies within `spans`."""

        def fetch(span: Span, _limit: int, offset: int) -> tuple[list[FlowRun], int]:
            first, last = span
            due = {"after_": first.isoformat(), "before_": last.isoformat()}
            body = {
                **self._scope,
                "flow_runs": {"expected_start_time": due, **filters},
                # Runs that are due at one moment have no order of their own, and numbered pages need one.
                "sort": "ID_DESC" if first == last else "EXPECTED_START_TIME_ASC",
                "limit": self._page_size,
                "page": offset // self._page_size + 1,
            }
            page = self._api.search("/flow_runs/paginate", body, _Page)
            return page.results, page.count

        listing = Listing(fetch, time_of=lambda run: run.expected_start_time, id_of=lambda run: run.id)
        return listing.read(spans, self._page_size)

    def _ended_without_starting(self, window: ObservationWindow) -> list[FlowRun]:
        """Older servers give such a run no end time. A recent one is found by its event, and an old one here."""
        runs = self.due_in(EVER, state={"type": {"any_": _FINAL}}, end_time={"is_null_": True})
        return [run for run in runs if run.ended_at in window]

    def _ids_in_events(self, since: datetime, until: datetime) -> set[str]:
        since = max(since, until - _EVENTS_LIFE)
        if since >= until:
            return set()
        wanted = {
            "occurred": {"since": since.isoformat(), "until": until.isoformat()},
            "event": {"prefix": ["prefect.flow-run."]},
            "resource": {"labels": {"prefect.state-type": _FINAL}},
            "related": {"role": ["flow"], "labels": {"prefect.resource.name": self._flows}},
            "order": "ASC",
        }
        page = self._api.search("/events/filter", {"filter": wanted}, _Events)
        events = list(page.events)
        while page.events and page.next_page:
            # Only the link's query is used: behind a gateway, its address may be one that cannot be reached.
            query = dict(parse_qsl(urlsplit(page.next_page).query))
            page = self._api.convert(self._api.request("GET", "/events/filter/next", params=query), _Events)
            events += page.events
            check_size(len(events))
        return {event.resource.id.removeprefix("prefect.flow-run.") for event in events}
