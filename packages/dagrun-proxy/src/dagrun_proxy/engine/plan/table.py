"""A partition's state at the source, and the table that turns both sides' states into an action."""

from collections.abc import Iterable
from datetime import datetime

from dagrun_proxy.engine.plan.steps import Action, ProxyState, SourceRuns
from dagrun_proxy.models import ExternalRunEvent, RunState, Subscription

_PRECEDENCE = {RunState.FAILED: 0, RunState.UNFINISHED: 1, RunState.SUCCESS: 2}


def deciding_run(subscription: Subscription, runs: Iterable[ExternalRunEvent]) -> ExternalRunEvent | None:
    """Return the run whose state is the partition's: the latest success, else unfinished run, else failure."""
    return max(filter(subscription.counts, runs), key=_best_then_latest, default=None)


def successful_partitions(subscription: Subscription, source: SourceRuns) -> list[datetime]:
    found = []
    for partition, runs in source.items():
        run = deciding_run(subscription, runs)
        if run and run.state == RunState.SUCCESS:
            found.append(partition)
    return found


def decide(source: RunState | None, target: ProxyState | None, *, mirror: bool, withdraw: bool) -> Action:
    """The state table. `None` means that a side has no run."""
    match source:
        case RunState.SUCCESS:
            return _after_success(target)
        case RunState.UNFINISHED:
            return _while_unfinished(target, withdraw)
        case RunState.FAILED:
            return _after_failure(target, mirror, withdraw)
    return _leave(target)  # history gets purged, so an absent run revokes nothing


def _after_success(target: ProxyState | None) -> Action:
    match target:
        case None:
            return Action.CREATE
        case ProxyState.FAILED | ProxyState.HALF_MIRRORED:
            return Action.REPLACE
        case ProxyState.FOREIGN_FAILED:
            return Action.BLOCKED
    return Action.KEEP


def _while_unfinished(target: ProxyState | None, withdraw: bool) -> Action:
    is_ours = target in (ProxyState.GREEN, ProxyState.FAILED, ProxyState.HALF_MIRRORED)
    if is_ours and withdraw:
        return Action.WITHDRAW
    return _leave(target)


def _after_failure(target: ProxyState | None, mirror: bool, withdraw: bool) -> Action:
    match target:
        case None if mirror:
            return Action.MIRROR
        case ProxyState.HALF_MIRRORED:
            return Action.MIRROR
        case ProxyState.GREEN if withdraw:
            return Action.MIRROR if mirror else Action.WITHDRAW
    return _leave(target)


def _leave(target: ProxyState | None) -> Action:
    return Action.WAIT if target is None else Action.KEEP


def _best_then_latest(run: ExternalRunEvent) -> tuple[int, datetime, str]:
    return _PRECEDENCE[run.state], run.observed_at, run.source_run_id
