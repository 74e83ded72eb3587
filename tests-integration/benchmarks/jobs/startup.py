"""Import a module, or parse a DAG file, in a process that has already loaded Airflow."""

import importlib
import sys

from airflow.dag_processing.dagbag import DagBag
from airflow.sdk import DAG, BaseOperator  # noqa: F401
from probe import ARGUMENTS, measure

bag = DagBag(dag_folder=None, collect_dags=False)


def load_module():
    before = len(sys.modules)
    importlib.import_module(ARGUMENTS["module"])
    return len(sys.modules) - before


def parse_file():
    dags = bag.process_file(ARGUMENTS["file"], safe_mode=False)
    assert not bag.import_errors, bag.import_errors
    return {dag.dag_id: dag.task_ids for dag in dags}


measure(load_module if "module" in ARGUMENTS else parse_file)
