"""The only place that reads a task's context."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, timezone
from typing import Any

from .._compat import BaseOperator
from ..api.values import MOSCOW
from ..collection.run_info import RunInfo


def read_context(task: BaseOperator, context: Mapping[str, Any]) -> RunInfo:
    """Only ``run_id`` is required, since users' unit tests pass a plain dict."""
    task_instance = context.get("ti")
    try_number = getattr(task_instance, "try_number", 1)
    return RunInfo(
        dag_id=task.dag_id,
        run_id=context["run_id"],
        task_id=task.task_id,
        map_index=getattr(task_instance, "map_index", -1),
        try_number=try_number,
        has_retries_left=bool(task.retries) and try_number <= getattr(task_instance, "max_tries", 0),
        started_at=_started_at(context),
        due_on=_due_on(context),
        is_backfill=_of_dag_run(context, "run_type") == "backfill",
    )


def _started_at(context: Mapping[str, Any]) -> datetime | None:
    start = _of_dag_run(context, "start_date")
    if not isinstance(start, datetime):
        return None
    if start.tzinfo is None:
        return start.replace(tzinfo=timezone.utc)
    return start.astimezone(timezone.utc)


def _due_on(context: Mapping[str, Any]) -> date | None:
    candidates = [context.get("logical_date"), _of_dag_run(context, "run_after")]
    if _of_dag_run(context, "run_type") in ("scheduled", "backfill"):
        # Such a run's logical date is when it was due on Airflow 3, but one period earlier on Airflow 2.
        # The end of its interval is the same on both.
        candidates.insert(0, context.get("data_interval_end"))
    for moment in candidates:
        if isinstance(moment, datetime):
            return datetime.fromtimestamp(moment.timestamp(), MOSCOW).date()
    return None


def _of_dag_run(context: Mapping[str, Any], attribute: str) -> object:
    return getattr(context.get("dag_run"), attribute, None)
