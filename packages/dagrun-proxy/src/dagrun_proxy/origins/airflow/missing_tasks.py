"""Name the followed tasks that do not exist at the source. A listing would only show them as having no runs."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import task_ids_of
from dagrun_proxy.hooks.listings import list_task_instances
from dagrun_proxy.models import Problem, Subscription
from dagrun_proxy.origins.airflow.followed import Task, dag_ids_of, task_of
from dagrun_proxy.origins.airflow.runs import FINISHED_TASK

# Far enough back for daily DAGs, and then for monthly ones.
_RECENT_PERIODS = (timedelta(days=1), timedelta(days=35))
# For this few DAGs, asking each for its tasks is no dearer than listing instances.
_FEW_DAGS = 2
_PAGE_SIZE = 1000


class MissingTaskFinder:
    """Asking a DAG for its tasks takes one request, so tasks that ran recently are ruled out first, in bulk."""

    def __init__(self, hook: AirflowApiHook) -> None:
        self._hook = hook
        self._seen_at: dict[Task, datetime] = {}

    def among(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        """Check every one of these subscriptions."""
        suspects = self._not_run_recently({task_of(subscription) for subscription in subscriptions})
        yield from self._ask_dags([each for each in subscriptions if task_of(each) in suspects])

    def left_out(self, subscriptions: Sequence[Subscription], last_ends: Mapping[str, datetime]) -> Iterator[Problem]:
        """Check tasks that were not seen to finish, if their DAG's run has ended. That is what a rename looks like.

        So does a task that finished long before its run, so a task that exists is asked about once for each run.
        """
        suspects = []
        for subscription in subscriptions:
            task = task_of(subscription)
            if task.dag_id in last_ends and last_ends[task.dag_id] != self._seen_at.get(task):
                suspects.append(subscription)
        problems = list(self._ask_dags(suspects))
        missing = {problem.alias for problem in problems}
        for subscription in suspects:
            if subscription.alias not in missing:
                self._seen_at[task_of(subscription)] = last_ends[subscription.origin_job_id]
        yield from problems

    def _ask_dags(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        existing = {dag_id: task_ids_of(self._hook, dag_id) for dag_id in dag_ids_of(subscriptions)}
        for subscription in subscriptions:
            task = task_of(subscription)
            if task.task_id not in existing[task.dag_id]:
                yield Problem("source", subscription.alias, self._reason(task, existing[task.dag_id]))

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
        instances, _ = listing.fetch((now - period, now), _PAGE_SIZE, 0)
        return tasks & {Task(instance.dag_id, instance.task_id) for instance in instances}

    def _reason(self, task: Task, existing: list[str]) -> str:
        reason = f"source DAG {task.dag_id!r} on connection {self._hook.conn_id!r} has no task {task.task_id!r}."
        if close := difflib.get_close_matches(task.task_id, existing, n=1):
            reason += f" Is it {close[0]!r}?"
        return reason


def _dag_ids(tasks: Iterable[Task]) -> set[str]:
    return {task.dag_id for task in tasks}
