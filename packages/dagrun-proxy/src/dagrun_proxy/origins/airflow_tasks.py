"""Turn an Airflow source's task instances into events. They carry no data interval, so their runs are read too."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dagrun_proxy import values
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.rows import Run, TaskInstance
from dagrun_proxy.models import (
    END_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    ObservationWindow,
    Problem,
    RunState,
    Subscription,
)
from dagrun_proxy.origins.airflow_runs import EVER, FINISHED_TASK, dag_ids, finished_in, run_events, state_of
from dagrun_proxy.paging import points

_Task = tuple[str, str]


def task_id_of(subscription: Subscription) -> str:
    """Return the task that a subscription follows. Empty if it follows the whole DAG."""
    if not subscription.origin_options:
        return ""
    options = values.fields(subscription.origin_options, "origin_options", ["task_id"])
    return values.text(options.get("task_id"), "origin_options.task_id")


class TaskReader:
    def __init__(self, hook: AirflowApiHook, subscriptions: Sequence[Subscription], page_size: int) -> None:
        self._hook = hook
        self._subscriptions = subscriptions
        self._page_size = page_size
        self._tasks = {each.alias: (each.origin_job_id, task_id_of(each)) for each in subscriptions}
        self._dag_ids = dag_ids(subscriptions)
        self._task_ids = {task_id for _, task_id in self._tasks.values()}

    def changes(self, request: FetchRunsRequest, unfinished: Iterable[Run]) -> Iterator[ExternalRunEvent | Problem]:
        """Yield the tasks that changed in the window, and the unfinished ones."""
        changed = self._changed_instances(replace(request, subscriptions=tuple(self._subscriptions)))
        touched = {(each.dag_run_id, _task_of(each)) for each in changed}

        def is_touched(event: ExternalRunEvent) -> bool:
            return (event.source_run_id, self._tasks[event.subscription_alias]) in touched

        dates = [each.logical_date for each in changed]
        dates += [run.logical_date for run in unfinished if run.dag_id in self._dag_ids]
        runs = self._hook.runs("logical_date", dag_ids=self._dag_ids).read(points(dates), self._page_size)
        for event in self.within(list(run_events(self._hook, self._subscriptions, runs))):
            # A mapped task belongs to the window in which its last index finishes.
            is_due = is_touched(event) and event.observed_at < (request.window.end or END_OF_TIME)
            if is_due or event.state is RunState.UNFINISHED:
                yield event

        dateless = (
            Run(each.dag_id, each.dag_run_id, str(each.state), None) for each in changed if not each.logical_date
        )
        yield from filter(is_touched, run_events(self._hook, self._subscriptions, dateless))
        # An instance without a state may be left from before its task was renamed.
        ran = (_task_of(each) for each in changed if each.state in FINISHED_TASK)
        yield from self._unknown(set(self._tasks.values()).difference(ran), request.window)

    def within(self, runs: Sequence[ExternalRunEvent]) -> Iterator[ExternalRunEvent]:
        """Give each run the state of its subscription's task, taken over all of that task's indexes."""
        listing = self._hook.task_instances(
            "logical_date", dag_ids={run.origin_job_id for run in runs}, task_ids=self._task_ids
        )
        indexes = defaultdict(list)
        for each in listing.read(points(run.logical_date for run in runs), self._page_size):
            if each.state != "removed":
                indexes[each.dag_run_id, _task_of(each)].append(each)
        for run in runs:
            task = self._tasks[run.subscription_alias]
            if instances := indexes.get((run.source_run_id, task)):
                yield replace(
                    run,
                    state=state_of({each.state for each in instances}),
                    observed_at=max((each.end_date for each in instances if each.end_date), default=run.observed_at),
                    metadata={**run.metadata, "task_id": task[1]},
                )

    def _changed_instances(self, request: FetchRunsRequest) -> list[TaskInstance]:
        listing = self._hook.task_instances
        finished = finished_in(request, listing, FINISHED_TASK, task_ids=self._task_ids, state=FINISHED_TASK)
        # A task can be cleared while its run stays finished.
        no_state = ["none" if self._hook.api_version == "v1" else None]
        cleared = listing("logical_date", dag_ids=self._dag_ids, task_ids=self._task_ids, state=no_state)
        followed = set(self._tasks.values())  # the server crosses every DAG with every task
        return [each for each in finished + cleared.read(EVER, self._page_size) if _task_of(each) in followed]

    def _unknown(self, quiet: set[_Task], window: ObservationWindow) -> Iterator[Problem]:
        """Name the tasks that do not exist. Recent instances vouch for many tasks in one request."""
        now = datetime.now(UTC)
        runs = self._hook.runs("end_date", dag_ids={dag_id for dag_id, _ in quiet})
        # A run that ended without its task is what a rename looks like, so older instances prove nothing there.
        ended = {run.dag_id for run in runs.read([(window.start, window.end or END_OF_TIME)], self._page_size)}
        doubtful = {task for task in quiet if task[0] in ended}
        quiet = quiet - doubtful
        for days in (1, 35):
            while len(dags := {dag_id for dag_id, _ in quiet}) > 2:
                filters = {"dag_ids": dags, "task_ids": {task_id for _, task_id in quiet}, "order_by": None}
                listing = self._hook.task_instances("end_date", **filters, state=FINISHED_TASK)
                recent, _ = listing.fetch((now - timedelta(days), now), self._page_size, 0)
                if quiet.isdisjoint(map(_task_of, recent)):
                    break
                quiet = quiet.difference(map(_task_of, recent))
        quiet |= doubtful
        known = {dag_id: self._hook.task_ids(dag_id) for dag_id in {dag_id for dag_id, _ in quiet}}
        for alias, (dag_id, task_id) in self._tasks.items():
            if (dag_id, task_id) in quiet and task_id not in known[dag_id]:
                hint = "".join(f" Is it {close!r}?" for close in difflib.get_close_matches(task_id, known[dag_id], 1))
                reason = f"source DAG {dag_id!r} on connection {self._hook.conn_id!r} has no task {task_id!r}.{hint}"
                yield Problem("source", alias, reason)


def _task_of(instance: TaskInstance) -> _Task:
    return instance.dag_id, instance.task_id
