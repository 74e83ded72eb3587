"""Find out what a sensor waits for.

Airflow serializes neither `execution_delta` nor `execution_date_fn`, so the DAG does not tell a sensor's dates.
Only the sensor does: in its trigger while it is deferred, and otherwise in the line that it logs at each poke.
"""

import logging
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from airflow.models import TaskInstance
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.utils.log.log_reader import TaskLogReader
from sqlalchemy import select
from sqlalchemy.orm import Session

from dagrun_proxy.models import utc
from dagrun_proxy.status.wait import Ask
from dagrun_proxy.ui.tables import read_tasks

log = logging.getLogger(__name__)

_POKE = re.compile(
    r"Poking for (?:tasks (?P<tasks>.+) in dag|task_group '(?P<group>.+)' in dag|DAG) "
    r"'?(?P<dag>[^\s']+)'? on (?P<dates>\S*) \.\.\."
)
_QUOTED = re.compile(r"'([^']*)'")


def find_task(session: Session, dag_id: str, run_id: str, task_id: str, map_index: int | None) -> TaskInstance | None:
    query = select(TaskInstance).filter_by(dag_id=dag_id, run_id=run_id, task_id=task_id)
    if map_index is not None:
        query = query.where(TaskInstance.map_index == map_index)
    return session.scalars(query.order_by(TaskInstance.id.desc()).limit(1)).first()


def find_ask(session: Session, task: TaskInstance, *, may_read_log: bool) -> Ask | None:
    """Return `None` for a task that is no sensor, or whose DAG id is a template that is not rendered yet."""
    if task.trigger and task.trigger.classpath.endswith(".WorkflowTrigger"):
        return _of_fields(task.trigger.kwargs)

    defined = read_tasks(session, [task.dag_id]).get(task.dag_id, {}).get(task.task_id, {})
    if defined and not _is_external_task_sensor(defined):  # a task that was since removed may still be waiting
        return None
    if task.state is None:
        return _of_definition(defined)  # any log and rendered fields are those of a try that was cleared
    if may_read_log and (ask := last_poke(_log_lines(task))):
        return ask
    rendered = RenderedTaskInstanceFields.get_templated_fields(task, session=session)
    return _of_fields(rendered) if rendered else _of_definition(defined)


def last_poke(lines: Iterable[str]) -> Ask | None:
    pokes = [poke for line in lines if (poke := _POKE.search(line))]
    if not pokes:
        return None
    poke = pokes[-1]
    try:
        dates = tuple(utc(datetime.fromisoformat(date)) for date in poke["dates"].split(",") if date)
    except ValueError:
        return None  # a part of it was masked as a secret
    return Ask(poke["dag"], tuple(_QUOTED.findall(poke["tasks"] or "")), poke["group"], dates)


def _is_external_task_sensor(fields: Mapping[str, Any]) -> bool:
    return bool(fields.get("_is_sensor")) and "external_dag_id" in fields.get("template_fields", ())


def _log_lines(task: TaskInstance) -> list[str]:
    try:
        messages, _ = TaskLogReader().read_log_chunks(task, task.try_number, {"end_of_log": False})
        return [message.event for message in messages if "Poking for" in message.event]
    except Exception:  # a log handler may raise anything, and the page then says that the dates are not known
        log.warning("Could not read the log of %s", task, exc_info=True)
        return []


def _of_definition(fields: Mapping[str, Any]) -> Ask | None:
    """Leave out the ids that are templates, rather than call them wrong."""
    plain = {name: value for name, value in fields.items() if name.startswith("external_") and _is_plain(value)}
    return _of_fields(plain)


def _is_plain(value: Any) -> bool:
    return "{" not in str(value)


def _of_fields(fields: Mapping[str, Any]) -> Ask | None:
    if not isinstance(fields.get("external_dag_id"), str):
        return None
    task_ids = fields.get("external_task_ids")
    dates = fields.get("logical_dates")
    return Ask(
        dag_id=fields["external_dag_id"],
        task_ids=tuple(task_ids) if isinstance(task_ids, list | tuple | set) else (),
        group_id=fields.get("external_task_group_id"),
        dates=None if dates is None else tuple(map(utc, dates)),
        allowed_states=tuple(fields.get("allowed_states") or ()),
    )
