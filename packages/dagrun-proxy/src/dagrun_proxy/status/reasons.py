"""Explain a planned step to someone who wonders why a sensor waits."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from dagrun_proxy.engine.plan.steps import Action, ProxyRun, ProxyState, Step
from dagrun_proxy.models import ExternalRunEvent, RunState
from dagrun_proxy.status.cells import Attention, Cell, Status


@dataclass(frozen=True)
class Circumstances:
    """What bears on a partition beyond its runs.

    Attributes:
        will_be_collected: Whether a collection, or a resync, is going to read this partition.
        obstacle: What is known to keep the collector from writing to this alias.
        absence: What may be said when no source run is known. Only a reading of the source proves that there is none.
    """

    proxy_is_paused: bool = False
    upstream_is_paused: bool = False
    will_be_collected: bool = True
    obstacle: str | None = None
    absence: str = "there is no upstream run"


class _Verdict(NamedTuple):
    status: Status
    reason: str
    attention: Attention = Attention.NONE


def explain(step: Step, circumstances: Circumstances) -> Cell:
    verdict = _of_a_write(step, circumstances) if step.action.writes else _as_it_stands(step, circumstances)
    url = None
    if step.run and step.action is not Action.SYNTHESISE:
        url = step.run.url
    return Cell(step.alias, step.partition, verdict.status, verdict.reason, url, verdict.attention)


def _of_a_write(step: Step, circumstances: Circumstances) -> _Verdict:
    """Explain a partition at which the target is not yet as it should be."""
    is_released = step.proxy is not None and step.proxy.releases
    if not is_released and not step.action.releases:
        return _as_it_stands(step, circumstances)  # mirrored or not, it is upstream that sensors wait for

    state = _state_before(step)
    if not circumstances.will_be_collected:
        advice = "it is older than any collection reads: run `dagrun-proxy sync`"
        return _Verdict(Status.UNREACHABLE, f"{state}, and {advice}", Attention.NEEDED)
    if circumstances.obstacle:
        return _Verdict(Status.STUCK, f"{state}, and {circumstances.obstacle}", Attention.NEEDED)
    if step.action is Action.SYNTHESISE:
        return _Verdict(Status.PENDING, f"{state}; a collection will synthesise one")
    if step.action is Action.REPLACE and step.proxy and not step.proxy.mirrored:
        reason = f"{state}, but the proxy run failed: see its log. A collection will make it anew"
        return _Verdict(Status.STUCK, reason, Attention.WARNING)
    if step.action.releases:
        return _Verdict(Status.PENDING, f"{state}, not collected yet")
    remedy = "repairs" if step.action is Action.REPAIR else "withdraws"
    return _Verdict(Status.STUCK, f"{state}; the next collection {remedy} it", Attention.WARNING)


def _state_before(step: Step) -> str:
    if step.action is Action.SYNTHESISE:
        return "no upstream run"
    if step.action is Action.REPAIR:
        return "the proxy run's task is skipped"
    if step.run is None:
        return "still released, but its upstream run belongs elsewhere or no longer counts"
    if step.action.releases:
        return f"succeeded upstream at {step.run.observed_at:%b %d %H:%M}"
    return f"still released, but {_upstream(step.run)}"


def _as_it_stands(step: Step, circumstances: Circumstances) -> _Verdict:
    run, proxy = step.run, step.proxy
    upstream = _upstream(run) if run else circumstances.absence
    if proxy and proxy.state is ProxyState.FOREIGN_FAILED:
        reason = f"{upstream}; the failed run {proxy.run_id} holds this date: delete it"
        return _Verdict(Status.STUCK, reason, Attention.NEEDED)
    if proxy and proxy.releases:
        return _delivered(step, proxy, upstream, circumstances)
    if run:
        return _waiting_for(run, circumstances)
    if proxy:
        return _Verdict(Status.STUCK, f"{upstream}, and the proxy run failed", Attention.NEEDED)
    return _Verdict(Status.ABSENT, upstream)


def _delivered(step: Step, proxy: ProxyRun, upstream: str, circumstances: Circumstances) -> _Verdict:
    if proxy.run_state in ("queued", "running"):
        return _not_finished(step.partition, circumstances)
    if proxy.state is ProxyState.FOREIGN:
        return _Verdict(Status.MANUAL, f"released by the run {proxy.run_id}")
    if proxy.synthetic:
        return _Verdict(Status.SYNTHETIC, upstream)
    return _Verdict(Status.RELEASED, upstream)


def _not_finished(partition: datetime, circumstances: Circumstances) -> _Verdict:
    if circumstances.proxy_is_paused:
        return _Verdict(Status.STUCK, "delivered, but the proxy DAG is paused: unpause it", Attention.NEEDED)
    if partition > datetime.now(UTC):
        return _Verdict(Status.PENDING, "delivered, and held until its date")
    return _Verdict(Status.PENDING, "delivered; the scheduler has yet to complete the proxy run")


def _waiting_for(run: ExternalRunEvent, circumstances: Circumstances) -> _Verdict:
    if run.state == RunState.FAILED:
        return _Verdict(Status.FAILED, _upstream(run), Attention.WARNING)
    if run.doubt:
        return _Verdict(Status.STUCK, run.doubt, Attention.NEEDED)
    if circumstances.upstream_is_paused:
        return _Verdict(Status.PAUSED, f"{_upstream(run)}, and upstream is paused: unpause it", Attention.NEEDED)
    return _Verdict(Status.RUNNING, _upstream(run))


def _upstream(run: ExternalRunEvent) -> str:
    if run.state == RunState.UNFINISHED:
        return f"upstream run {run.source_run_id} has not finished"
    if run.state == RunState.FAILED:
        return f"upstream run {run.source_run_id} failed"
    return "succeeded upstream"
