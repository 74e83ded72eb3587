"""Read proxy DAGs' runs from Airflow's database. No query's result grows with the length of their history."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from airflow.models import DagModel, DagRun, TaskInstance
from airflow.models.dagrun import DagRunNote
from sqlalchemy import Text, cast, func, literal, select
from sqlalchemy.orm import Session, aliased

from dagrun_proxy.models import BEGINNING_OF_TIME, utc
from dagrun_proxy.status.aliases import Alias
from dagrun_proxy.status.stored import StoredRun

_AROUND = 8


def add_latest_runs(session: Session, aliases: Mapping[str, Alias], count: int) -> None:
    other = aliased(DagRun)
    dates = select(other.logical_date).where(other.dag_id == DagModel.dag_id, other.logical_date.is_not(None))
    oldest_wanted = dates.order_by(other.logical_date.desc()).offset(count - 1).limit(1).scalar_subquery()
    proxies = [name for name, alias in aliases.items() if alias.dag]
    # Without DISTINCT, a database may merge this into the outer query, and work it out again for every run.
    since = (
        select(DagModel.dag_id, func.coalesce(oldest_wanted, _as_date(BEGINNING_OF_TIME)).label("date"))
        .where(DagModel.dag_id.in_(proxies))
        .distinct()
        .subquery()
    )
    query = _runs().join(since, (since.c.dag_id == DagRun.dag_id) & (DagRun.logical_date >= since.c.date))
    _add(session, aliases, query)


def add_runs_at(session: Session, alias: Alias, dates: Collection[datetime]) -> None:
    query = _runs_of(alias).where(DagRun.logical_date.in_(dates))
    _add(session, {alias.name: alias}, query.add_columns(_of_its_task(TaskInstance.task_id)))


def add_runs_around(session: Session, alias: Alias, date: datetime) -> None:
    earlier = _runs_of(alias).where(DagRun.logical_date < date).order_by(DagRun.logical_date.desc())
    later = _runs_of(alias).where(DagRun.logical_date > date).order_by(DagRun.logical_date)
    for query in (earlier, later):
        _add(session, {alias.name: alias}, query.limit(_AROUND))


def _as_date(moment: datetime) -> Any:
    return literal(moment, DagRun.logical_date.type)


def _runs_of(alias: Alias) -> Any:
    # An alias may name a real DAG by mistake. That DAG's runs are no partitions.
    return _runs().where(DagRun.dag_id.in_([alias.name] if alias.dag else []))


def _runs() -> Any:
    task_state = _of_its_task(TaskInstance.state)
    note = select(DagRunNote.content).where(DagRunNote.dag_run_id == DagRun.id).scalar_subquery()
    # The conf is read as text, since only that of the runs that get explained needs decoding.
    stored = (DagRun.run_id, DagRun.state, task_state, DagRun.queued_at, cast(DagRun.conf, Text), note)
    return select(DagRun.dag_id, DagRun.logical_date, *stored).select_from(DagRun)


def _of_its_task(column: Any) -> Any:
    is_of_run = (TaskInstance.dag_id == DagRun.dag_id) & (TaskInstance.run_id == DagRun.run_id)
    return select(column).where(is_of_run, TaskInstance.state != "removed").limit(1).scalar_subquery()


def _add(session: Session, aliases: Mapping[str, Alias], query: Any) -> None:
    for dag_id, date, *stored in session.execute(query).all():
        # A run that `add_runs_at` has read is kept, since only that reading has its task's id.
        aliases[dag_id].runs.setdefault(utc(date), StoredRun(*stored))
