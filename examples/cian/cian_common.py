"""What the example DAGs share. Copy it into your DAGs folder beside them."""

import shutil
import tempfile
from pathlib import Path

import pendulum

from airflow_provider_cian.accounts import sanitize_id

try:
    from airflow.sdk import DAG, TaskGroup, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task
    from airflow.utils.task_group import TaskGroup

__all__ = ["DAG", "TaskGroup", "clean_up", "list_days", "scratch_folder", "task", "thirty_day_dag"]


def thirty_day_dag(dag_id, schedule="0 6 * * *", **params):
    """A DAG that runs every morning in Moscow. The run parameter `days` says how far it looks back."""
    return DAG(
        dag_id,
        schedule=schedule,
        start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
        catchup=False,
        max_active_runs=1,
        params={"days": 30, **params},
        default_args={"retries": 2},
    )


def scratch_folder(dag_id):
    """A folder of this DAG's own, on a disk that all its tasks share."""
    return str(Path(tempfile.gettempdir(), dag_id))


@task
def list_days(params=None, data_interval_end=None):
    today = pendulum.instance(data_interval_end or pendulum.now()).in_timezone("Europe/Moscow")
    return [today.subtract(days=back).to_date_string() for back in range(params["days"], 0, -1)]


# Use it as a teardown, which runs whatever happens. An "all_done" task would too, but would turn a failed run green.
@task
def clean_up(base_dir, run_id=None):
    for folder in list(Path(base_dir).rglob(sanitize_id(run_id))):
        shutil.rmtree(folder)
