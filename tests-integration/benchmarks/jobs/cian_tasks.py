"""Run Cian operators one after another, as tasks of one DAG run."""

import importlib
from datetime import datetime, timezone
from types import SimpleNamespace

from probe import ARGUMENTS, measure

module, _, name = ARGUMENTS["operator"].rpartition(".")
operator = getattr(importlib.import_module(f"airflow_provider_cian.{module}"), name)
tasks = [operator(task_id=f"task_{number}", **options) for number, options in enumerate(ARGUMENTS["tasks"])]
context = {"run_id": "run", "dag_run": SimpleNamespace(start_date=datetime.now(timezone.utc))}
# A worker has done this before any task starts.
importlib.import_module("airflow.hooks.base").BaseHook.get_connection("cian_default")

measure(lambda: [task.execute(context) for task in tasks])
