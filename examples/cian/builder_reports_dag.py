"""One mapped task for each day, a task that adds the days up, and a clean-up."""

import json
import shutil
import tempfile
from pathlib import Path

import pendulum

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

# A folder of this DAG's own, on a disk that all its tasks share.
BASE_DIR = Path(tempfile.gettempdir(), "cian_builder_reports")


@task
def list_days(params=None, data_interval_end=None):
    today = pendulum.instance(data_interval_end or pendulum.now()).in_timezone("Europe/Moscow")
    return [today.subtract(days=back).to_date_string() for back in range(params["days"], 0, -1)]


@task
def add_up(files):
    # An empty day returns None. When every day does, Airflow 2 passes None instead of a list.
    spend = {}
    for file in files or []:
        with Path(file["path"]).open(encoding="utf-8") as lines:
            spend[file["date"]] = sum(json.loads(line)["billing_price"] or 0 for line in lines)
    return spend


# A teardown runs whatever happens. An "all_done" task would too, but would turn a failed run green.
@task
def clean_up(run_id=None):
    for folder in list(BASE_DIR.rglob(sanitize_id(run_id))):
        shutil.rmtree(folder)


with DAG(
    "cian_builder_reports",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    collect = CianBuilderReportsOperator.partial(task_id="collect", base_dir=str(BASE_DIR)).expand(date=list_days())
    add_up(collect.output) >> clean_up().as_teardown()
