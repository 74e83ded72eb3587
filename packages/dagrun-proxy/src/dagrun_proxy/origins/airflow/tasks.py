"""Turn an Airflow source's task instances into events. They carry no data interval, so their runs are read too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_task_instances
from dagrun_proxy.hooks.rows import Run, TaskInstance
from dagrun_proxy.hooks.spans import EVER, points
from dagrun_proxy.models import END_OF_TIME, ExternalRunEvent, ObservationWindow, Problem, RunState, Subscription
from dagrun_proxy.origins.airflow.followed import Task, dag_ids_of, task_id_of
from dagrun_proxy.origins.airflow.missing_tasks import MissingTaskFinder
from dagrun_proxy.origins.airflow.runs import FINISHED_TASK, RunReader, marked_by_hand_in, run_events, span_of, state_of


class TaskReader:
    """Reads for subscriptions that each follow one task."""

    def __init__(self, hook: AirflowApiHook, subscriptions: Sequence[Subscription], page_size: int) -> None:
        self._hook = hook
        self._subscriptions = subscriptions
        self._page_size = page_size
        self._runs = RunReader(hook, page_size)
        self._task_of_alias = {each.alias: Task(each.origin_job_id, task_id_of(each)) for each in subscriptions}
        self._dag_ids = dag_ids_of(subscriptions)
        self._task_ids = {task.task_id for task in self._task_of_alias.values()}

    def changes(
        self, window: ObservationWindow, unfinished: Iterable[Run], ended: Iterable[Run], missing: MissingTaskFinder
    ) -> Iterator[ExternalRunEvent | Problem]:
        """Yield the tasks that changed in the window, and the unfinished ones."""
        changed = self._changed_instances(window)
        changed_keys = {(instance.dag_run_id, _task_of(instance)) for instance in changed}
        window_end = window.end or END_OF_TIME

        dates = [instance.logical_date for instance in changed]
        dates += [run.logical_date for run in unfinished if run.dag_id in self._dag_ids]
        runs = self._runs.dated(points(dates), self._dag_ids)
        for event in self.with_task_states(self._events_of(runs)):
            # A mapped task belongs to the window in which its last index finishes.
            is_due = self._key_of(event) in changed_keys and event.observed_at < window_end
            if is_due or event.state is RunState.UNFINISHED:
                yield event

        for event in self._events_of(_dateless_runs(changed)):
            if self._key_of(event) in changed_keys:
                yield event

        # Only a finished instance proves that its task exists. One without a state may be left from an old name.
        proven = {_task_of(instance) for instance in changed if instance.state in FINISHED_TASK}
        unproven = [each for each in self._subscriptions if self._task_of_alias[each.alias] not in proven]
        yield from missing.left_out(unproven, {run.dag_id: run.end_date for run in ended if run.end_date})

    def with_task_states(self, runs: Sequence[ExternalRunEvent]) -> Iterator[ExternalRunEvent]:
        """Give each run the state of its subscription's task, taken over all of that task's indexes."""
        instances_by_key = defaultdict(list)
        for instance in self._instances_in(runs):
            if instance.state != "removed":
                instances_by_key[instance.dag_run_id, _task_of(instance)].append(instance)

        for run in runs:
            instances = instances_by_key.get(self._key_of(run))
            if not instances:
                continue
            end_dates = [instance.end_date for instance in instances if instance.end_date]
            yield replace(
                run,
                state=state_of({instance.state for instance in instances}),
                observed_at=max(end_dates, default=run.observed_at),
                metadata={**run.metadata, "task_id": instances[0].task_id},
            )

    def _key_of(self, event: ExternalRunEvent) -> tuple[str, Task]:
        return event.source_run_id, self._task_of_alias[event.subscription_alias]

    def _events_of(self, runs: Iterable[Run]) -> list[ExternalRunEvent]:
        return list(run_events(self._hook, self._subscriptions, runs))

    def _instances_in(self, runs: Sequence[ExternalRunEvent]) -> list[TaskInstance]:
        dag_ids = {run.origin_job_id for run in runs}
        listing = list_task_instances(self._hook, "logical_date", dag_ids=dag_ids, task_ids=self._task_ids)
        return listing.read(points(run.logical_date for run in runs), self._page_size)

    def _changed_instances(self, window: ObservationWindow) -> list[TaskInstance]:
        hook = self._hook
        ours = {"dag_ids": self._dag_ids, "task_ids": self._task_ids}
        no_state = "none" if hook.api_version == "v1" else None
        ended = list_task_instances(hook, "end_date", state=FINISHED_TASK, **ours)
        marked = list_task_instances(hook, "logical_date", state=FINISHED_TASK, **marked_by_hand_in(window))
        # A task can be cleared while its run stays finished.
        cleared = list_task_instances(hook, "logical_date", state=[no_state], **ours)

        instances = ended.read([span_of(window)], self._page_size)
        instances += marked.read(EVER, self._page_size)
        instances += cleared.read(EVER, self._page_size)
        # The server matches any of the DAGs with any of the task ids, so it also lists pairs that nobody follows.
        followed = set(self._task_of_alias.values())
        return [instance for instance in instances if _task_of(instance) in followed]


def _task_of(instance: TaskInstance) -> Task:
    return Task(instance.dag_id, instance.task_id)


def _dateless_runs(instances: Iterable[TaskInstance]) -> Iterator[Run]:
    """Stand in for the runs that have no logical date to be looked up by."""
    for instance in instances:
        if instance.logical_date is None:
            yield Run(instance.dag_id, instance.dag_run_id, str(instance.state), logical_date=None)
