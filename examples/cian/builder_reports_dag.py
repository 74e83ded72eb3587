"""One mapped task for each day, a task that adds the days up, and a clean-up."""

import json
from pathlib import Path

from cian_common import clean_up, list_days, scratch_folder, task, thirty_day_dag

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator


@task
def add_up(files):
    # An empty day returns None. When every day does, Airflow 2 passes None instead of a list.
    spend = {}
    for file in files or []:
        with Path(file["path"]).open(encoding="utf-8") as lines:
            spend[file["date"]] = sum(json.loads(line)["billing_price"] or 0 for line in lines)
    return spend


with thirty_day_dag("cian_builder_reports") as dag:
    base_dir = scratch_folder(dag.dag_id)
    collect = CianBuilderReportsOperator.partial(task_id="collect", base_dir=base_dir).expand(date=list_days())
    add_up(collect.output) >> clean_up(base_dir).as_teardown()
