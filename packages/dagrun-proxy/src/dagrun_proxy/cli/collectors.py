"""Find the collectors in a DAG file, and make their connections reachable."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from airflow.models.connection import Connection
from airflow.models.variable import Variable

from dagrun_proxy.engine.marks import parse_marks
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.errors import AirflowNotFoundException
from dagrun_proxy.operators.cadence import next_run_after
from dagrun_proxy.operators.proxy import DAGRunProxyOperator
from dagrun_proxy.status.notes import parse_notes
from dagrun_proxy.status.survey import Collector

try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:  # Airflow 3.1
    from airflow.models.dagbag import DagBag  # type: ignore[no-redef,attr-defined,unused-ignore]

_CONNECTION_FIELDS = ("conn_type", "host", "schema", "port", "login", "password", "extra")


class UsageError(Exception):
    """The command cannot start."""


def find_collectors(file: Path, aliases: Sequence[str]) -> list[Collector]:
    """Load a DAG file and return its collectors, cut down to `aliases` if any are given."""
    collectors = _load(file)
    wanted = {alias.strip() for alias in ",".join(aliases).split(",")} - {""}
    if wanted:
        collectors = _cut_down(collectors, wanted, file)
    for collector in collectors:
        _export_connection(collector.settings.conn_id)
        _export_connection(collector.settings.target_conn_id)
    return sorted(collectors, key=lambda collector: collector.task.name)


def _load(file: Path) -> list[Collector]:
    sys.path.append(str(file.resolve().parent))
    bag = DagBag(dag_folder=None, collect_dags=False)
    dags = bag.process_file(str(file.resolve()), safe_mode=False)  # type: ignore[no-untyped-call]
    if bag.import_errors:
        errors = "\n".join(bag.import_errors.values())
        raise UsageError(f"{file} cannot be loaded:\n{errors}")

    collectors = []
    for dag in dags:
        for task in dag.tasks:
            if isinstance(task, DAGRunProxyOperator):
                named = CollectorTask(dag.dag_id, task.task_id)
                collectors.append(
                    _with_stored_state(named, replace(task.settings, collector=named.name), dag.timetable)
                )
    if not collectors:
        raise UsageError(f"{file} defines no DAGRunProxyOperator")
    return collectors


def _cut_down(collectors: Sequence[Collector], wanted: set[str], file: Path) -> list[Collector]:
    unknown = wanted.difference(*(collector.aliases for collector in collectors))
    if unknown:
        raise UsageError(f"no collector in {file} has the alias {', '.join(map(repr, sorted(unknown)))}")
    kept = []
    for collector in collectors:
        chosen = tuple(each for each in collector.settings.subscriptions if each.alias in wanted)
        if chosen:
            kept.append(replace(collector, settings=replace(collector.settings, subscriptions=chosen)))
    return kept


def _with_stored_state(task: CollectorTask, settings: Settings, timetable: object) -> Collector:
    try:
        marks = parse_marks(Variable.get_variable_from_secrets(task.marks_key), task.marks_key)
    except ValueError as error:
        raise UsageError(str(error)) from None
    notes = parse_notes(Variable.get_variable_from_secrets(task.notes_key))
    next_due = next_run_after(notes.collected_at, timetable) if notes else None
    return Collector(task, settings, marks, notes, next_due)


def _export_connection(conn_id: str) -> None:
    """Outside a task, hooks cannot see the metadata database. They do see the environment."""
    try:
        conn = Connection.get_connection_from_secrets(conn_id)
    except AirflowNotFoundException:
        return  # a plugin may not need its connection, and a hook that does will report it
    fields = {name: getattr(conn, name) for name in _CONNECTION_FIELDS}
    os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps(fields)
