"""DAG runs, or one task's instances, of an Airflow 2 or 3 cluster."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from dagrun_proxy import values
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.rows import Dag, Run, TaskInstance
from dagrun_proxy.models import (
    BEGINNING_OF_TIME,
    END_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    ObservationWindow,
    PartitionRange,
    Problem,
    RunState,
    Span,
    Subscription,
)
from dagrun_proxy.origins.base import successes
from dagrun_proxy.paging import TICK, Spans

_EVER = [(BEGINNING_OF_TIME, END_OF_TIME)]
_FINISHED_RUN = ["success", "failed"]
_FINISHED_TASK = ["success", "failed", "upstream_failed", "skipped"]
# A manual run takes the last complete interval, which a weekend or a holiday may leave days behind it.
_LEAST_BRACKET = timedelta(days=4)


class AirflowOrigin:
    """Reads DAG runs, or one task with `origin_options={"task_id": ...}`."""

    def __init__(self, conn_id: str) -> None:
        self.hook = AirflowApiHook(conn_id)
        self._dags: dict[str, Dag] = {}

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        if not re.fullmatch(r"(?!\.+$)[\w.-]+", subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a DAG id, not {subscription.origin_job_id!r}")
        _task_id(subscription)

    def close(self) -> None:
        self.hook.close()

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, self.fetch_changes(request))

    def fetch_changes(self, request: FetchRunsRequest) -> Iterator[ExternalRunEvent | Problem]:
        self._dags |= self.hook.find_dags(_dag_ids(request.subscriptions))
        readable = []
        for subscription in request.subscriptions:
            if subscription.origin_job_id in self._dags:
                readable.append(subscription)
            else:
                yield Problem(
                    "source",
                    subscription.alias,
                    f"source DAG {subscription.origin_job_id!r} was not found on connection "
                    f"{self.hook.conn_id!r}, or that user may not read it.",
                )
        # A cleared run has no end date, so only its state gives it away.
        listing = self.hook.runs("logical_date", dag_ids=_dag_ids(readable), states=["queued", "running"])
        unfinished = listing.read(_EVER, request.page_size)
        of_dags, of_tasks = _by_kind(readable)
        if of_dags:
            finished = self._finished(self.hook.runs, "states", _FINISHED_RUN, of_dags, request)
            yield from self._run_events(of_dags, [*unfinished, *finished])
        if of_tasks:
            try:
                yield from self._task_changes(replace(request, subscriptions=tuple(of_tasks)), unfinished)
            except AirflowApiError as error:  # tasks need a permission that DAG runs do not
                yield from (Problem("source", subscription.alias, str(error)) for subscription in of_tasks)

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Iterator[ExternalRunEvent]:
        subscriptions = {each.subscription.alias: each.subscription for each in ranges}.values()
        brackets = [span for each in ranges for span in _bracket(each)]
        runs = self.hook.runs("logical_date", dag_ids=_dag_ids(subscriptions)).read(brackets, page_size)
        of_dags, of_tasks = _by_kind(subscriptions)
        yield from self._run_events(of_dags, runs)
        wanted = Spans((each.first, each.last) for each in ranges)
        of_wanted = [
            event
            for event, subscription in self._pairs(of_tasks, runs)
            if (partition := subscription.partition_of(event)) and partition in wanted
        ]
        yield from self._task_events(of_tasks, of_wanted, page_size)

    def is_own_source(self, subscription: Subscription, target_url: str, proxy: Dag) -> bool:
        """Tell whether a subscription reads the very DAG that it writes to, under whatever address."""
        source = self._dags.get(subscription.origin_job_id)
        if source is None or source.dag_id != proxy.dag_id:
            return False
        parsed_together = bool(proxy.last_parsed_time) and source.last_parsed_time == proxy.last_parsed_time
        return parsed_together or self.hook.base_url == target_url

    def _finished(
        self,
        listing: Any,
        state_key: str,
        states: list[str],
        subscriptions: Sequence[Subscription],
        request: FetchRunsRequest,
        **filters: Any,
    ) -> list[Any]:
        """List the runs or tasks that ended in the window, and those given a new state by hand in it."""
        first, last = _span(request.window)
        filters |= {"dag_ids": _dag_ids(subscriptions), state_key: states}
        ended = listing("end_date", **filters).read([(first, last)], request.page_size)
        marked = listing(
            "logical_date", state=states, updated_at_gte=first, updated_at_lte=last, end_date_lte=first - TICK
        )
        return [*ended, *marked.read(_EVER, request.page_size)]

    def _task_changes(
        self, request: FetchRunsRequest, unfinished: Sequence[Run]
    ) -> Iterator[ExternalRunEvent | Problem]:
        subscriptions, page_size, list_tasks = request.subscriptions, request.page_size, self.hook.task_instances
        tasks = {(each.origin_job_id, _task_id(each)) for each in subscriptions}
        dag_ids, task_ids = _dag_ids(subscriptions), {task_id for _, task_id in tasks}
        changed = self._finished(list_tasks, "state", _FINISHED_TASK, subscriptions, request, task_ids=task_ids)
        # A task can be cleared while its run stays finished.
        no_state = ["none" if self.hook.api_version == "v1" else None]
        cleared = list_tasks("logical_date", dag_ids=dag_ids, task_ids=task_ids, state=no_state)
        changed = [each for each in changed + cleared.read(_EVER, page_size) if _task_of(each) in tasks]

        dates = {each.logical_date for each in (*changed, *unfinished) if each.dag_id in dag_ids}
        runs = self.hook.runs("logical_date", dag_ids=dag_ids).read(_points(dates), page_size)
        touched = {(each.dag_run_id, *_task_of(each)) for each in changed}
        events = [event for event, _ in self._pairs(subscriptions, runs)]
        for event in self._task_events(subscriptions, events, page_size):
            is_touched = (event.source_run_id, event.origin_job_id, event.metadata["task_id"]) in touched
            # A mapped task belongs to the window in which its last index finishes.
            is_due = is_touched and event.observed_at <= _span(request.window)[1]
            if is_due or event.state is RunState.UNFINISHED:
                yield event

        dateless = {(each.dag_id, each.dag_run_id): each for each in changed if each.logical_date is None}
        yield from self._run_events(
            subscriptions,
            [Run(*key, str(each.state), None, each.end_date) for key, each in dateless.items()],
        )
        yield from self._unknown_tasks(subscriptions, tasks - set(map(_task_of, changed)), page_size)

    def _unknown_tasks(
        self, subscriptions: Sequence[Subscription], quiet: set[tuple[str, str]], page_size: int
    ) -> Iterator[Problem]:
        """Name the tasks that do not exist. Recent instances vouch for many tasks in one request."""
        now = datetime.now(UTC)
        for days in (1, 35):
            while len(dag_ids := {dag_id for dag_id, _ in quiet}) > 2:
                filters = {"dag_ids": dag_ids, "task_ids": {task for _, task in quiet}, "order_by": None}
                listing = self.hook.task_instances("end_date", **filters, state=_FINISHED_TASK)
                recent, _ = listing.fetch((now - timedelta(days), now), page_size, 0)
                if quiet.isdisjoint(map(_task_of, recent)):
                    break
                quiet = quiet.difference(map(_task_of, recent))
        known = {dag_id: self.hook.task_ids(dag_id) for dag_id in {dag_id for dag_id, _ in quiet}}
        for subscription in subscriptions:
            dag_id, task_id = subscription.origin_job_id, _task_id(subscription)
            if (dag_id, task_id) in quiet and task_id not in known[dag_id]:
                close = difflib.get_close_matches(task_id, known[dag_id], n=1)
                reason = f"source DAG {dag_id!r} on connection {self.hook.conn_id!r} has no task {task_id!r}."
                yield Problem("source", subscription.alias, reason + "".join(f" Is it {c!r}?" for c in close))

    def _task_events(
        self, subscriptions: Sequence[Subscription], runs: Sequence[ExternalRunEvent], page_size: int
    ) -> Iterator[ExternalRunEvent]:
        """Give each run the state of its subscription's task, taken over all of that task's indexes."""
        task_ids = {subscription.alias: _task_id(subscription) for subscription in subscriptions}
        filters = {"dag_ids": {run.origin_job_id for run in runs}, "task_ids": set(task_ids.values())}
        dates = _points(run.logical_date for run in runs)
        indexes = defaultdict(list)
        for each in self.hook.task_instances("logical_date", **filters).read(dates, page_size):
            if each.state != "removed":
                indexes[each.dag_run_id, *_task_of(each)].append(each)
        for run in runs:
            task_id = task_ids[run.subscription_alias]
            if instances := indexes.get((run.source_run_id, run.origin_job_id, task_id)):
                ended = max((each.end_date for each in instances if each.end_date), default=run.observed_at)
                state = _state({each.state for each in instances})
                yield replace(run, state=state, observed_at=ended, metadata={**run.metadata, "task_id": task_id})

    def _run_events(self, subscriptions: Sequence[Subscription], runs: Iterable[Run]) -> Iterator[ExternalRunEvent]:
        return (event for event, _ in self._pairs(subscriptions, runs))

    def _pairs(
        self, subscriptions: Sequence[Subscription], runs: Iterable[Run]
    ) -> Iterator[tuple[ExternalRunEvent, Subscription]]:
        followers = defaultdict(list)
        for subscription in subscriptions:
            followers[subscription.origin_job_id].append(subscription)
        now = datetime.now(UTC)
        # A run that changed between two listings is in both, and the later one is right.
        for run in {(run.dag_id, run.dag_run_id): run for run in runs}.values():
            for subscription in followers.get(run.dag_id, ()):
                event = ExternalRunEvent(
                    origin="airflow",
                    subscription_alias=subscription.alias,
                    origin_job_id=run.dag_id,
                    source_run_id=run.dag_run_id,
                    logical_date=run.logical_date,
                    observed_at=run.end_date or now,
                    data_interval_start=run.data_interval_start,
                    data_interval_end=run.data_interval_end,
                    metadata={"run_type": run.run_type},
                    state=_state({run.state}),
                    run_type=run.run_type.replace("dataset", "asset"),
                    url=self.hook.run_url(run.dag_id, run.dag_run_id),
                )
                yield event, subscription


def _state(states: Collection[str | None]) -> RunState:
    if not all(state in _FINISHED_TASK for state in states):
        return RunState.UNFINISHED
    return RunState.SUCCESS if all(state == "success" for state in states) else RunState.FAILED


def _bracket(partitions: PartitionRange) -> list[Span]:
    """Return the logical dates that these partitions' runs may have, since no API filters by data interval."""
    exact = partitions.subscription.partition_by == "logical_date"
    margin = timedelta(0) if exact else max(3 * partitions.interval, _LEAST_BRACKET)
    return [(partitions.first - margin, partitions.last + margin), *_points(partitions.logical_dates)]


def _task_id(subscription: Subscription) -> str:
    options = values.fields(subscription.origin_options, "origin_options", ["task_id"])
    return values.text(options.get("task_id"), "origin_options.task_id") if subscription.origin_options else ""


def _by_kind(subscriptions: Collection[Subscription]) -> tuple[list[Subscription], list[Subscription]]:
    return [each for each in subscriptions if not _task_id(each)], list(filter(_task_id, subscriptions))


def _dag_ids(subscriptions: Iterable[Subscription]) -> set[str]:
    return {subscription.origin_job_id for subscription in subscriptions}


def _task_of(instance: TaskInstance) -> tuple[str, str]:
    return instance.dag_id, instance.task_id


def _points(moments: Iterable[datetime | None]) -> list[Span]:
    return [(moment, moment) for moment in moments if moment]


def _span(window: ObservationWindow) -> Span:
    return window.start, (window.end or END_OF_TIME) - TICK
