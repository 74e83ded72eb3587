"""The state of a followed task in a run. An instance carries no data interval, so its event is made from its run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from dagrun_proxy.hooks.rows import BareRun, TaskInstance
from dagrun_proxy.models import ExternalRunEvent, Subscription
from dagrun_proxy.origins.airflow.events import EventMaker, state_of
from dagrun_proxy.origins.airflow.followed import Task, TaskInRun, task_of
from dagrun_proxy.origins.airflow.instances import InstanceReader
from dagrun_proxy.origins.airflow.runs import RunReader


@dataclass(frozen=True)
class TaskSighting:
    """One followed task in one run, as one subscription sees it. It has no instances if the run lacks the task."""

    key: TaskInRun
    run: BareRun
    run_event: ExternalRunEvent
    instances: Sequence[TaskInstance]

    def event(self, fallback_end: datetime) -> ExternalRunEvent:
        """A task that was marked by hand may have no end date."""
        ended = max((each.end_date for each in self.instances if each.end_date), default=fallback_end)
        return replace(self.run_event, state=state_of({each.state for each in self.instances}), observed_at=ended)


class TaskStates:
    """Gives runs the state of a subscription's task, taken over all of that task's instances."""

    def __init__(self, runs: RunReader, subscriptions: Sequence[Subscription]) -> None:
        self._maker = EventMaker(runs.hook, subscriptions)
        self._task_of_alias = {each.alias: task_of(each) for each in subscriptions}
        self.tasks_by_dag: dict[str, set[Task]] = defaultdict(set)
        for task in self._task_of_alias.values():
            self.tasks_by_dag[task.dag_id].add(task)
        self.instances = InstanceReader(runs.hook, runs.page_size, runs.faults, set(self._task_of_alias.values()))

    def keys_in(self, run: BareRun | TaskInstance) -> list[TaskInRun]:
        tasks = self.tasks_by_dag.get(run.dag_id, ())
        return [TaskInRun(task.dag_id, run.dag_run_id, task.task_id) for task in tasks]

    def read(self, runs: Collection[BareRun]) -> Iterator[TaskSighting]:
        found = self.instances.in_runs(runs)
        for run in runs:
            for event in self._maker.events_of([run]):
                key = TaskInRun(run.dag_id, run.dag_run_id, self._task_of_alias[event.subscription_alias].task_id)
                yield TaskSighting(key, run, event, found.get(key, []))
