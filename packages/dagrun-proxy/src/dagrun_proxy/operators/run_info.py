"""What a collector needs to know about the DAG run that it is in. Nothing below the operator sees the context."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.window import SETTLING_TIME, Coverage
from dagrun_proxy.models import utc
from dagrun_proxy.operators.cadence import next_run_after, period_before


class Kind(Enum):
    PLAIN = auto()  # a dict with the interval's bounds, as in a unit test
    BACKFILL = auto()
    TEST = auto()  # `airflow dags test`
    CATCHING_UP = auto()  # under a scheduler, for an interval that is long past
    CURRENT = auto()  # under a scheduler, and up to date


@dataclass(frozen=True)
class RunInfo:
    """`task` is `None` in a plain context. `next_run` is `None` without a cron or timedelta schedule."""

    kind: Kind
    coverage: Coverage
    task: CollectorTask | None
    next_run: datetime | None


def read_run_info(context: Mapping[str, Any], timetable: object, settings: Settings) -> RunInfo:
    began = datetime.now(UTC)
    end = _bound(context, "data_interval_end") or began
    start = _bound(context, "data_interval_start") or end
    period = period_before(end, timetable)
    if start >= end:
        start = end - (period or _period_without_a_schedule(settings))
    coverage = Coverage(start, end if settings.bounded else None, settings.lookback, began)

    dag_run, instance = context.get("dag_run"), context.get("ti")
    if dag_run is None or instance is None:
        return RunInfo(Kind.PLAIN, coverage, task=None, next_run=None)
    is_long_past = began - end > max(period or SETTLING_TIME, SETTLING_TIME)
    task = CollectorTask(instance.dag_id, instance.task_id, instance.map_index)
    return RunInfo(_kind_of(dag_run, is_long_past), coverage, task, next_run_after(end, timetable))


def last_success(context: Mapping[str, Any]) -> datetime | None:
    """Return a time up to which the DAG's previous successful run had read. This costs a call to Airflow."""
    moments = [context.get("prev_data_interval_end_success"), context.get("prev_start_date_success")]
    return min((utc(moment) for moment in moments if moment), default=None)


def _bound(context: Mapping[str, Any], name: str) -> datetime | None:
    moment = context.get(name)
    if moment is None:
        return None
    if moment.tzinfo is None:
        raise ValueError("data_interval_start and data_interval_end must have a time zone")
    return utc(moment)


def _period_without_a_schedule(settings: Settings) -> timedelta:
    return timedelta(0) if settings.lookback else timedelta(days=1)


def _kind_of(dag_run: Any, is_long_past: bool) -> Kind:
    if dag_run.run_type == "backfill":
        return Kind.BACKFILL
    # Not at the top, where it would add to the parsing of every DAG file.
    from airflow.sdk.execution_time import task_runner

    # The context does not show `airflow dags test`, but there the task's supervisor lives in the same process.
    supervisor = getattr(task_runner, "SUPERVISOR_COMMS", None)
    if type(supervisor).__name__ == "InProcessSupervisorComms":
        return Kind.TEST
    return Kind.CATCHING_UP if is_long_past else Kind.CURRENT
