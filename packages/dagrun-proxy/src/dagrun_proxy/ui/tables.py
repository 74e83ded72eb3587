"""Read DAGs and collectors' notes from Airflow's database, in bulk."""

from collections.abc import Collection, Container, Mapping
from datetime import UTC, datetime
from typing import Any

from airflow.models import DagModel, DagRun, DagTag, TaskInstance, Variable
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dagrun_proxy.engine.target.proxies import TAG
from dagrun_proxy.engine.variables import NOTES_PREFIX, CollectorTask
from dagrun_proxy.status.notes import Notes, parse_notes
from dagrun_proxy.status.stored import LATE_AFTER, StoredCollector, StoredDag

Tasks = dict[str, dict[str, Any]]
"""A DAG's tasks by id, each as the fields that Airflow serialized."""


def read_dags(session: Session) -> dict[str, StoredDag]:
    """Return the DAGs that a file still defines."""
    proxies = set(session.scalars(select(DagTag.dag_id).where(DagTag.name == TAG)))
    query = select(DagModel.dag_id, DagModel.is_paused, DagModel.next_dagrun_create_after).where(~DagModel.is_stale)
    rows = session.execute(query)
    return {dag_id: StoredDag(dag_id in proxies, bool(is_paused), due_at) for dag_id, is_paused, due_at in rows}


def read_tasks(session: Session, dag_ids: Collection[str]) -> dict[str, Tasks]:
    """Return the tasks of each DAG's latest version."""
    found = {}
    for stored in SerializedDagModel.get_latest_serialized_dags(dag_ids=list(dag_ids), session=session):
        tasks = [task["__var"] for task in (stored.data or {})["dag"]["tasks"]]
        found[stored.dag_id] = {task["task_id"]: task for task in tasks}
    return found


def read_collectors(session: Session, dags: dict[str, StoredDag], readable: Container[str]) -> list[StoredCollector]:
    """Notes outlive their task, so those of a task that is gone are left out."""
    stored = {key: notes for key, notes in _read_notes(session).items() if notes.dag_id in dags}
    dag_ids = {notes.dag_id for notes in stored.values()}
    tasks = read_tasks(session, dag_ids)
    failures = _last_failures(session, dag_ids)
    stalled = _stalled(session, stored)

    live_keys: set[str] = set()
    for dag_id, task_id in {(notes.dag_id, notes.task_id) for notes in stored.values()}:
        if task := tasks.get(dag_id, {}).get(task_id):
            is_mapped = task.get("_is_mapped") or task.get("_needs_expansion")
            indexes = _latest_indexes(session, dag_id, task_id) if is_mapped else [-1]
            live_keys.update(CollectorTask(dag_id, task_id, index).notes_key for index in indexes)
    return [
        StoredCollector(
            notes, dags[notes.dag_id], failures.get(key), key in stalled, is_visible=notes.dag_id in readable
        )
        for key, notes in stored.items()
        if key in live_keys
    ]


def _read_notes(session: Session) -> dict[str, Notes]:
    variables = session.scalars(select(Variable).where(Variable.key.startswith(NOTES_PREFIX, autoescape=True)))
    return {variable.key: notes for variable in variables if (notes := parse_notes(variable.val))}


def _last_failures(session: Session, dag_ids: Collection[str]) -> dict[str, datetime | None]:
    """Return when each task last failed, by the key of its notes."""
    task = (TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.map_index)
    query = (
        select(*task, func.max(TaskInstance.end_date))
        .where(TaskInstance.dag_id.in_(dag_ids), TaskInstance.state.in_(["failed", "up_for_retry"]))
        .group_by(*task)
    )
    rows = session.execute(query)
    return {CollectorTask(dag_id, task_id, index).notes_key: ended for dag_id, task_id, index, ended in rows}


def _stalled(session: Session, stored: Mapping[str, Notes]) -> set[str]:
    """Return the keys of the notes that a run should have renewed by now.

    The time of the DAG's next run cannot tell. Airflow 3.1 clears it while a run is active, and it moves on as
    usual when runs end without reaching the collector's task.
    """
    cutoff = datetime.now(UTC) - LATE_AFTER
    silent = {key: notes for key, notes in stored.items() if notes.collected_at < cutoff}
    is_long_due = DagRun.dag_id.in_({notes.dag_id for notes in silent.values()}) & (DagRun.run_after < cutoff)

    latest_runs = select(DagRun.dag_id, func.max(DagRun.run_after)).where(is_long_due).group_by(DagRun.dag_id)
    due_at = {row[0]: row[1] for row in session.execute(latest_runs)}
    missed = {key for key, notes in silent.items() if due_at.get(notes.dag_id, notes.collected_at) > notes.collected_at}

    # A watching collector can also get stuck after it has left notes in its present run.
    under_way = (
        select(TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.map_index)
        .join(TaskInstance.dag_run)
        .where(is_long_due, TaskInstance.state.in_(["scheduled", "queued", "running", "deferred"]))
    )
    stuck = {CollectorTask(*task).notes_key for task in session.execute(under_way)}
    return missed | (stuck & silent.keys())


def _latest_indexes(session: Session, dag_id: str, task_id: str) -> list[int]:
    """Return a mapped task's indexes in the run in which it last started."""
    of_task = (TaskInstance.dag_id == dag_id, TaskInstance.task_id == task_id)
    started = select(TaskInstance.run_id).where(*of_task, TaskInstance.start_date.is_not(None))
    run_id = session.scalar(started.order_by(TaskInstance.start_date.desc()).limit(1))
    return list(session.scalars(select(TaskInstance.map_index).where(*of_task, TaskInstance.run_id == run_id)))
