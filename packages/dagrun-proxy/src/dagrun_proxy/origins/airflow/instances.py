"""Find the task instances of an Airflow source."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_task_instances
from dagrun_proxy.hooks.narrowing import Faults
from dagrun_proxy.hooks.paging import Listing
from dagrun_proxy.hooks.rows import BareRun, TaskInstance
from dagrun_proxy.hooks.spans import EVER, points
from dagrun_proxy.models import BEGINNING_OF_TIME, END_OF_TIME, ObservationWindow
from dagrun_proxy.origins.airflow.events import FINISHED_TASK
from dagrun_proxy.origins.airflow.followed import Task, TaskInRun, key_of
from dagrun_proxy.origins.airflow.runs import marked_by_hand_in, span_of, updated_in

LOOP_GATE = "LoopGateOperator"
"""The task that ends each pass of a loop, and starts the next one if there is to be one."""

_CLOCK_SKEW = timedelta(seconds=30)


@dataclass(frozen=True)
class InstanceReader:
    """A server matches any of the DAGs with any of the task ids, so it also lists pairs that are not in `tasks`."""

    hook: AirflowApiHook
    page_size: int
    faults: Faults
    tasks: Collection[Task]

    def changed_in(self, window: ObservationWindow) -> Iterator[TaskInstance]:
        """Yield the instances that ended or were marked by hand in the window, and the cleared ones."""
        ours = {"dag_ids": {task.dag_id for task in self.tasks}, "task_ids": {task.task_id for task in self.tasks}}
        no_state = "none" if self.hook.api_version == "v1" else None
        yield from self._listing("end_date", state=FINISHED_TASK, **ours).stream([span_of(window)], self.page_size)
        yield from self._all(state=FINISHED_TASK, **marked_by_hand_in(window))
        yield from (instance for instance in self._marked_without_an_end(window) if instance.end_date is None)
        # A task can be cleared while its run stays finished.
        yield from self._all(state=[no_state], **ours)

    def in_runs(self, runs: Collection[BareRun]) -> dict[TaskInRun, list[TaskInstance]]:
        """Return the rows that decide each task's state: its own and, if it is in a loop, that loop's gates."""
        found = defaultdict(list)
        for instance in self._within(runs, task_ids={task.task_id for task in self.tasks}):
            if instance.state != "removed":
                found[key_of(instance)].append(instance)

        # Between two passes all of a task's rows may be successful, with more to come.
        loops = {key: loop for key, instances in found.items() if (loop := _loop_of(instances[0]))}
        gates = defaultdict(list)
        for instance in self._within([found[key][0] for key in loops]):
            if instance.operator == LOOP_GATE:
                gates[_loop_of(instance)].append(instance)
        for key, loop in loops.items():
            found[key] += gates[loop]

        # Some of a task's rows would pass for all of them.
        return {key: instances for key, instances in found.items() if key.dag_id not in self.faults.reasons}

    def _marked_without_an_end(self, window: ObservationWindow) -> Iterable[TaskInstance]:
        """No API filters by an empty end date, and all that changed in the window may be far too much to list."""
        marked = {"state": ["success", "failed"], **updated_in(window)}
        if self.hook.api_version == "v2":  # it takes an empty end date for the present moment
            return self._all(end_date_gte=datetime.now(UTC) - _CLOCK_SKEW, **marked)
        total = self._count(**marked)
        if total and total > self._count(end_date_gte=BEGINNING_OF_TIME, **marked):
            return self._all(**marked)
        return []

    def _within(self, runs: Collection[BareRun | TaskInstance], **filters: Any) -> list[TaskInstance]:
        listing = self._listing("run_after", dag_ids={run.dag_id for run in runs}, **filters)
        return listing.read(points(run.listed_at for run in runs), self.page_size)

    def _all(self, **filters: Any) -> Iterator[TaskInstance]:
        return self._listing("run_after", **filters).stream(EVER, self.page_size)

    def _count(self, **filters: Any) -> int:
        _, total = self._listing("run_after", **filters).fetch((BEGINNING_OF_TIME, END_OF_TIME), 1, 0)
        return total

    def _listing(self, by: str, **filters: Any) -> Listing[TaskInstance]:
        return list_task_instances(self.hook, by, faults=self.faults, **filters)


def _loop_of(instance: TaskInstance) -> tuple[str, str, str] | None:
    if instance.loop_iteration is None:
        return None
    return instance.dag_id, instance.dag_run_id, instance.loop_iteration.loop_id
