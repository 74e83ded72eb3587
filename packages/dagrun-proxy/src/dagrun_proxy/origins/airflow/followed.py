"""What a subscription follows at an Airflow source: a whole DAG, or one of its tasks."""

from collections.abc import Iterable
from typing import NamedTuple

from dagrun_proxy import _values as values
from dagrun_proxy.hooks.rows import TaskInstance
from dagrun_proxy.models import Subscription


class Task(NamedTuple):
    dag_id: str
    task_id: str


class TaskInRun(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str


def key_of(instance: TaskInstance) -> TaskInRun:
    return TaskInRun(instance.dag_id, instance.dag_run_id, instance.task_id)


def task_id_of(subscription: Subscription) -> str:
    """Return the task that a subscription follows. Empty if it follows the whole DAG."""
    if not subscription.origin_options:
        return ""
    options = values.fields(subscription.origin_options, "origin_options", ["task_id"])
    return values.text(options.get("task_id"), "origin_options.task_id")


def task_of(subscription: Subscription) -> Task:
    return Task(subscription.origin_job_id, task_id_of(subscription))


def dag_ids_of(subscriptions: Iterable[Subscription]) -> set[str]:
    return {subscription.origin_job_id for subscription in subscriptions}


def split_by_kind(subscriptions: Iterable[Subscription]) -> tuple[list[Subscription], list[Subscription]]:
    """Return the subscriptions that follow whole DAGs, and those that follow tasks."""
    of_dags, of_tasks = [], []
    for subscription in subscriptions:
        if task_id_of(subscription):
            of_tasks.append(subscription)
        else:
            of_dags.append(subscription)
    return of_dags, of_tasks
