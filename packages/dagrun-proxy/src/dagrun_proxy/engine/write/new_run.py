"""What a new proxy run looks like: its id, dates, note and conf."""

import re
from datetime import UTC, datetime
from typing import Any

from dagrun_proxy.engine.plan.steps import Action, Step
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.target.ownership import NEVER, proxy_run_id
from dagrun_proxy.models import ExternalRunEvent, Span, utc

_MAX_NOTE_CHARS = 1000
_MARKUP = re.compile(r"[\\`*\[\]<>]")


def new_run_body(step: Step, run: ExternalRunEvent, settings: Settings, hold_until: datetime | None) -> dict[str, Any]:
    """Return the body of the request that creates a step's run. `run` is the step's source run."""
    body = {
        "dag_run_id": proxy_run_id(step.alias, step.partition),
        "logical_date": _iso(step.partition),
        "note": _note(step, run)[:_MAX_NOTE_CHARS],
        "conf": _conf(step, run, settings),
    }
    if interval := _interval(step, run):
        body["data_interval_start"] = _iso(interval[0])
        body["data_interval_end"] = _iso(interval[1])
    if held_until := _held_until(step) or hold_until:
        body["run_after"] = _iso(held_until)
    return body


def _conf(step: Step, run: ExternalRunEvent, settings: Settings) -> dict[str, Any]:
    is_synthetic = step.action is Action.SYNTHESISE
    baseline = step.gap.baseline if step.gap and is_synthetic else None
    conf = {
        "origin": settings.origin_name,
        "alias": step.alias,
        "origin_job_id": run.origin_job_id,
        "collector": settings.collector,
        "source_conn_id": settings.conn_id,
        "source_run_id": run.source_run_id,
        "source_logical_date": _iso(run.logical_date),
        "source_observed_at": _iso(run.observed_at),
        "source_data_interval_start": _iso(run.data_interval_start),
        "source_data_interval_end": _iso(run.data_interval_end),
        "subscription_metadata": dict(step.subscription.metadata),
        "event_metadata": dict(run.metadata),
        "synthetic": is_synthetic,
        "synthesis_baseline": _iso(baseline),
        "mirrored_failure": step.action is Action.MIRROR,
    }
    if step.subscription.asset:
        conf["announce"] = step.announces
    return conf


def _note(step: Step, run: ExternalRunEvent) -> str:
    job = _as_text(run.origin_job_id)
    link = _as_text(run.source_run_id)
    if run.url:
        link = f"[{link}]({run.url})"
    if step.action is Action.SYNTHESISE:
        return f"Synthetic: {job} has no run for this date. Its next success is {link}."
    if step.action is Action.MIRROR:
        return f"{job} failed at the source: {link}."
    return f"{job} succeeded at the source: {link}."


def _as_text(name: str) -> str:
    """Airflow draws a note as Markdown."""
    return _MARKUP.sub(r"\\\g<0>", name)


def _interval(step: Step, run: ExternalRunEvent) -> Span | None:
    if step.action is Action.SYNTHESISE:
        return step.interval
    start, end = run.interval
    if start and end and start <= end:
        return start, end
    return None


def _held_until(step: Step) -> datetime | None:
    if step.action is Action.MIRROR:
        return NEVER  # so that the scheduler cannot turn it green before it is failed
    if step.partition > datetime.now(UTC):
        return step.partition  # Airflow would start it now, and let it hold a slot until its date
    return None


def _iso(moment: datetime | None) -> str | None:
    return utc(moment).isoformat() if moment else None
