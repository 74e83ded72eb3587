"""Turn an Airflow source's DAG runs into events."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.rows import BareRun
from dagrun_proxy.models import ExternalRunEvent, RunState, Subscription
from dagrun_proxy.origins.airflow.followed import task_id_of
from dagrun_proxy.origins.airflow.reruns import RerunIntervals

FINISHED_RUN = ["success", "failed"]
FINISHED_TASK = ["success", "failed", "upstream_failed", "skipped"]

_TYPE_IN_RUN_ID = re.compile(r"(scheduled|manual|operator_triggered|asset_triggered|dataset_triggered)__")
_TIMETABLE_TYPES = ("scheduled", "backfill")
_ONLY_A_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ][\d:.]+(Z|[+-]\d\d:?\d\d)?)?)?)?")


class EventMaker:
    """A load of history holds all its events at once, so they share the values that they have in common."""

    def __init__(self, hook: AirflowApiHook, subscriptions: Iterable[Subscription]) -> None:
        self._hook = hook
        self._reruns = RerunIntervals(hook)
        self._followers = defaultdict(list)
        for subscription in subscriptions:
            self._followers[subscription.origin_job_id].append((subscription, task_id_of(subscription)))

    def events_of(self, runs: Iterable[BareRun]) -> Iterator[ExternalRunEvent]:
        """Yield each run once for each subscription that follows its DAG."""
        for run in runs:
            if run.dag_id in self._followers:
                yield from self._events_of(run)

    def _events_of(self, run: BareRun) -> Iterator[ExternalRunEvent]:
        url = self._hook.run_url(run.dag_id, run.dag_run_id)
        original_type = _original_type(run)
        for subscription, task_id in self._followers[run.dag_id]:
            event = ExternalRunEvent(
                origin="airflow",
                subscription_alias=subscription.alias,
                origin_job_id=subscription.origin_job_id,
                source_run_id=_shared(run.dag_run_id),
                logical_date=_shared(run.logical_date or _partition_date(run)),
                observed_at=run.end_date or datetime.now(UTC),
                data_interval_start=_shared(run.data_interval_start),
                data_interval_end=_shared(run.data_interval_end),
                metadata=_metadata(run.run_type, task_id, run.partition_key),
                state=state_of([run.state]),
                run_type=_type_name(run.run_type),
                url=url,
                run_after=_shared(run.run_after or _airflow_2_run_after(run, original_type or run.run_type)),
                original_run_type=original_type,
            )
            yield self._reruns.corrected(event) if subscription.partition_by == "data_interval_end" else event


def state_of(states: Collection[str | None]) -> RunState:
    """Return the state of a run, or of all the instances of a task."""
    if not all(state in FINISHED_TASK for state in states):
        return RunState.UNFINISHED
    if all(state == "success" for state in states):
        return RunState.SUCCESS
    return RunState.FAILED


def _partition_date(run: BareRun) -> datetime | None:
    """Airflow also dates a compound key such as `2026-03-02|eu`, but that run covers only a part of its date."""
    key = run.partition_key or ""
    # The parts may be joined by something other than a bar. Only a timetable's keys are sure to have one part.
    may_have_other_parts = run.run_type not in _TIMETABLE_TYPES and not _ONLY_A_DATE.fullmatch(key)
    if "|" in key or may_have_other_parts:
        return None
    return run.partition_date


def _airflow_2_run_after(run: BareRun, run_type: str) -> datetime | None:
    """A scheduled run is due at the end of its interval. Any other is dated by the moment of its trigger."""
    if run_type in _TIMETABLE_TYPES:
        return run.data_interval_end or run.logical_date
    return run.logical_date


def _original_type(run: BareRun) -> str | None:
    """A backfill that reruns a run rewrites its type, and leaves its id."""
    if run.run_type == "backfill" and (match := _TYPE_IN_RUN_ID.match(run.dag_run_id)):
        return _type_name(match[1])
    return None


@lru_cache
def _type_name(run_type: str) -> str:
    return run_type.replace("dataset", "asset")


@lru_cache(maxsize=4096)
def _metadata(run_type: str, task_id: str, partition_key: str | None) -> Mapping[str, str]:
    known = {"run_type": run_type, "task_id": task_id, "partition_key": partition_key}
    return {key: value for key, value in known.items() if value}


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """Return one object for equal values. DAGs on one schedule have the same dates and run ids."""
    return value
