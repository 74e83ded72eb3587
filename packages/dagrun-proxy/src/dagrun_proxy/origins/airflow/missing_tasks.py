"""Name the followed tasks that do not exist at the source. A listing would only show them as having no runs."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import tasks_of
from dagrun_proxy.hooks.listings import list_task_instances
from dagrun_proxy.hooks.narrowing import Faults
from dagrun_proxy.models import Problem, Subscription
from dagrun_proxy.origins.airflow.events import FINISHED_TASK
from dagrun_proxy.origins.airflow.followed import Task, task_of
from dagrun_proxy.origins.shared import blame

# Far enough back for daily DAGs, and then for monthly ones.
_RECENT_PERIODS = (timedelta(days=1), timedelta(days=35))
# For this few DAGs, asking each for its tasks is no dearer than listing instances.
_FEW_DAGS = 2
_PAGE_SIZE = 1000


class MissingTaskFinder:
    """Asking a DAG for its tasks takes one request, so tasks that ran recently are ruled out first, in bulk."""

    def __init__(self, hook: AirflowApiHook) -> None:
        self._hook = hook

    def among(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        """Check every one of these subscriptions."""
        suspects = self._not_run_recently({task_of(subscription) for subscription in subscriptions})
        yield from self.ask_dags([each for each in subscriptions if task_of(each) in suspects])

    def ask_dags(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        """Check these subscriptions with one request for each DAG."""
        followers = defaultdict(list)
        for subscription in subscriptions:
            followers[subscription.origin_job_id].append(subscription)
        for dag_id, of_this_dag in followers.items():
            try:
                existing = [task.task_id for task in tasks_of(self._hook, dag_id)]
            except AirflowApiError as error:
                if error.status != 404:
                    raise
                yield from blame(of_this_dag, error)
                continue
            for subscription in of_this_dag:
                task = task_of(subscription)
                if task.task_id not in existing:
                    yield Problem("source", subscription.alias, self._reason(task, existing))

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
            faults=Faults(),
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
