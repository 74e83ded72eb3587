"""Name the followed tasks that do not exist at the source. A listing would only show them as having no runs."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import task_ids_of
from dagrun_proxy.hooks.listings import list_runs, list_task_instances
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, Problem
from dagrun_proxy.origins.airflow.followed import Task
from dagrun_proxy.origins.airflow.runs import FINISHED_TASK

# Far enough back for daily DAGs, and then for monthly ones.
_RECENT_PERIODS = (timedelta(days=1), timedelta(days=35))
# For this few DAGs, asking each for its tasks is no dearer than listing instances.
_FEW_DAGS = 2


class MissingTaskFinder:
    """Asking a DAG for its tasks takes one request, so tasks that ran recently are ruled out first, in bulk."""

    def __init__(self, hook: AirflowApiHook, page_size: int) -> None:
        self._hook = hook
        self._page_size = page_size

    def problems(self, task_of_alias: Mapping[str, Task], window: ObservationWindow) -> Iterator[Problem]:
        """Check tasks that did not finish in the window."""
        tasks = set(task_of_alias.values())
        # A run that ended without its task is what a rename looks like, and then older instances prove nothing.
        suspects = self._whose_dag_ran(tasks, window)
        suspects |= self._not_run_recently(tasks - suspects)

        existing = {dag_id: task_ids_of(self._hook, dag_id) for dag_id in _dag_ids(suspects)}
        for alias, task in task_of_alias.items():
            if task in suspects and task.task_id not in existing[task.dag_id]:
                yield Problem("source", alias, self._reason(task, existing[task.dag_id]))

    def _whose_dag_ran(self, tasks: set[Task], window: ObservationWindow) -> set[Task]:
        listing = list_runs(self._hook, "end_date", dag_ids=_dag_ids(tasks))
        runs = listing.read([(window.start, window.end or END_OF_TIME)], self._page_size)
        ran = {run.dag_id for run in runs}
        return {task for task in tasks if task.dag_id in ran}

    def _not_run_recently(self, tasks: set[Task]) -> set[Task]:
        for period in _RECENT_PERIODS:
            while len(_dag_ids(tasks)) > _FEW_DAGS:
                ran = self._some_that_ran(tasks, period)
                if not ran:
                    break
                tasks = tasks - ran
        return tasks

    def _some_that_ran(self, tasks: set[Task], period: timedelta) -> set[Task]:
        """Read a single page of recent instances."""
        listing = list_task_instances(
            self._hook,
            "end_date",
            dag_ids=_dag_ids(tasks),
            task_ids={task.task_id for task in tasks},
            state=FINISHED_TASK,
            order_by=None,
        )
        now = datetime.now(UTC)
        instances, _ = listing.fetch((now - period, now), self._page_size, 0)
        return tasks & {Task(instance.dag_id, instance.task_id) for instance in instances}

    def _reason(self, task: Task, existing: list[str]) -> str:
        reason = f"source DAG {task.dag_id!r} on connection {self._hook.conn_id!r} has no task {task.task_id!r}."
        if close := difflib.get_close_matches(task.task_id, existing, n=1):
            reason += f" Is it {close[0]!r}?"
        return reason


def _dag_ids(tasks: Iterable[Task]) -> set[str]:
    return {task.dag_id for task in tasks}
