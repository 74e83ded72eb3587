"""Whether a collector watches its source until its next run is due, and for how long it defers at a time."""

import logging
from datetime import datetime, timedelta

import msgspec

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.operators.run_info import Kind, RunInfo

log = logging.getLogger(__name__)

TIMEOUT_MARGIN = timedelta(seconds=60)
"""How late a trigger may be before it is taken for lost."""
# A round moves the marks and the notes, and shows that the triggerer is alive, even when nothing is new.
_LONGEST_DEFERRAL = timedelta(minutes=5)
_DEFERRAL_AFTER_A_PROBLEM = timedelta(minutes=1)


class _Component(msgspec.Struct):
    status: str | None = None


class _Health(msgspec.Struct):
    triggerer: _Component


def watch_end(run: RunInfo, hook: AirflowApiHook) -> datetime | None:
    """Return until when to watch. `None`, with the reason in the log, if this run collects only once."""
    if reason := _why_not(run, hook):
        log.warning("Not watching, so new runs wait for the next collection: %s", reason)
        return None
    return run.next_run


def deferral_end(now: datetime, watch_until: datetime, *, after_a_problem: bool) -> datetime:
    """Return when to resume if nothing is new."""
    longest = _DEFERRAL_AFTER_A_PROBLEM if after_a_problem else _LONGEST_DEFERRAL
    return min(now + longest, watch_until)


def _why_not(run: RunInfo, hook: AirflowApiHook) -> str | None:
    if run.kind is Kind.TEST:
        return "this is a test run"
    if run.next_run is None:
        return "the DAG has no cron or timedelta schedule"
    if run.next_run <= run.coverage.began:
        return "the next run is due already"
    try:
        health: _Health = hook.request("GET", "/monitor/health", into=_Health)
    except AirflowApiError as error:
        return f"the triggerer's health is unknown: {error}"
    if health.triggerer.status != "healthy":
        return "no triggerer is running"
    return None
