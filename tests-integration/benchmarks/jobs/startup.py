"""Import a module, or parse a DAG file, in a process that has already loaded Airflow."""

import gc
import importlib
import sys

from probe import ARGUMENTS, measure

try:
    from airflow.dag_processing.dagbag import DagBag
    from airflow.sdk import DAG, BaseOperator
except ImportError:  # Airflow 2
    from airflow.models import DAG, BaseOperator, DagBag  # noqa: F401

bag = DagBag(dag_folder=None, collect_dags=False)
gc.freeze()  # as the DAG processor does, or a chance sweep of Airflow's own objects swamps the figure


def load_module():
    before = len(sys.modules)
    importlib.import_module(ARGUMENTS["module"])
    return len(sys.modules) - before


def parse_file():
    dags = bag.process_file(ARGUMENTS["file"], safe_mode=False)
    assert not bag.import_errors, bag.import_errors
    return {dag.dag_id: dag.task_ids for dag in dags}


measure(load_module if "module" in ARGUMENTS else parse_file)
