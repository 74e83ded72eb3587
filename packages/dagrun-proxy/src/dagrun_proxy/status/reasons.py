"""Explain a planned step to someone who wonders why a sensor waits."""

from datetime import UTC, datetime

from dagrun_proxy.engine.plan.steps import Action, ProxyRun, ProxyState, Step
from dagrun_proxy.models import ExternalRunEvent, RunState
from dagrun_proxy.status.cells import Cell, Status

_Verdict = tuple[Status, str]


def explain(step: Step, *, paused: bool) -> Cell:
    status, reason = _verdict(step, paused)
    url = None
    if step.run and step.action is not Action.SYNTHESISE:
        url = step.run.url
    return Cell(step.alias, step.partition, status, reason, url)


def _verdict(step: Step, paused: bool) -> _Verdict:
    run, proxy = step.run, step.proxy
    if step.action is Action.SYNTHESISE:
        return Status.PENDING, "no upstream run; a collection will synthesise one"
    if run and step.action in (Action.CREATE, Action.REPLACE):
        return Status.PENDING, f"succeeded upstream at {run.observed_at:%b %d %H:%M}, not collected yet"
    if proxy and proxy.state is ProxyState.FOREIGN_FAILED:
        return Status.STUCK, f"{_upstream(run)}; the failed run {proxy.run_id} holds this date: clear or delete it"
    if proxy and proxy.releases:
        return _delivered(step, proxy, paused)
    return _undelivered(run, proxy)


def _delivered(step: Step, proxy: ProxyRun, paused: bool) -> _Verdict:
    if step.action.writes:
        return Status.STUCK, f"still released, but {_upstream(step.run)}; the next collection withdraws it"
    if proxy.run_state in ("queued", "running"):
        return _not_finished(step.partition, paused)
    if proxy.state is ProxyState.FOREIGN:
        return Status.MANUAL, f"released by the run {proxy.run_id}"
    if proxy.synthetic:
        return Status.SYNTHETIC, _upstream(step.run)
    return Status.RELEASED, _upstream(step.run)


def _not_finished(partition: datetime, paused: bool) -> _Verdict:
    if paused:
        return Status.STUCK, "delivered, but the proxy DAG is paused: unpause it"
    if partition > datetime.now(UTC):
        return Status.PENDING, "delivered, and held until its date"
    return Status.PENDING, "delivered; the scheduler has yet to complete the proxy run"


def _undelivered(run: ExternalRunEvent | None, proxy: ProxyRun | None) -> _Verdict:
    if run and run.state == RunState.FAILED:
        return Status.FAILED, _upstream(run)
    if run:
        return Status.RUNNING, _upstream(run)
    if proxy:
        return Status.STUCK, f"{_upstream(run)}, and the proxy run failed"
    return Status.ABSENT, _upstream(run)


def _upstream(run: ExternalRunEvent | None) -> str:
    if run is None:
        return "there is no upstream run"
    if run.state == RunState.UNFINISHED:
        return f"upstream run {run.source_run_id} has not finished"
    if run.state == RunState.FAILED:
        return f"upstream run {run.source_run_id} failed"
    return "succeeded upstream"
