"""A partition's state at the source, and the table that turns both sides' states into an action."""

from collections.abc import Iterable
from datetime import datetime

from dagrun_proxy.engine.plan.steps import Action, ProxyState, SourceRuns
from dagrun_proxy.models import ExternalRunEvent, RunState, Subscription

_PRECEDENCE = {RunState.FAILED: 0, RunState.UNFINISHED: 1, RunState.SUCCESS: 2}


def deciding_run(subscription: Subscription, runs: Iterable[ExternalRunEvent]) -> ExternalRunEvent | None:
    """Return the run whose state is the partition's.

    As a rule that is its latest success, else its latest unfinished run, else its latest failure.
    """
    rank = _newest if subscription.newest_run_decides else _best_then_latest
    return max(filter(subscription.counts, runs), key=rank, default=None)


def best_state(states: Iterable[RunState]) -> RunState:
    return max(states, key=_PRECEDENCE.__getitem__)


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
    return _while_absent(target)


def _after_success(target: ProxyState | None) -> Action:
    match target:
        case None:
            return Action.CREATE
        case ProxyState.FAILED | ProxyState.HALF_MIRRORED:
            return Action.REPLACE
        case ProxyState.FOREIGN_FAILED:
            return Action.BLOCKED
        case ProxyState.TASK_SKIPPED:
            return Action.REPAIR
    return Action.KEEP


def _while_unfinished(target: ProxyState | None, withdraw: bool) -> Action:
    is_ours = target not in (None, ProxyState.FOREIGN, ProxyState.FOREIGN_FAILED)
    if is_ours and withdraw:
        return Action.WITHDRAW
    return _leave(target)


def _after_failure(target: ProxyState | None, mirror: bool, withdraw: bool) -> Action:
    match target:
        case None if mirror:
            return Action.MIRROR
        case ProxyState.HALF_MIRRORED:
            return Action.MIRROR
        case ProxyState.GREEN | ProxyState.TASK_SKIPPED if withdraw:
            return Action.MIRROR if mirror else Action.WITHDRAW
    return _leave(target)


def _while_absent(target: ProxyState | None) -> Action:
    """History gets purged, so an absent run revokes nothing. A damaged proxy run is put back as it was made."""
    match target:
        case ProxyState.HALF_MIRRORED:
            return Action.MIRROR
        case ProxyState.TASK_SKIPPED:
            return Action.REPAIR
    return _leave(target)


def _leave(target: ProxyState | None) -> Action:
    return Action.WAIT if target is None else Action.KEEP


def _best_then_latest(run: ExternalRunEvent) -> tuple[int, datetime, str]:
    return _PRECEDENCE[run.state], run.observed_at, run.source_run_id


def _newest(run: ExternalRunEvent) -> tuple[datetime, datetime, str]:
    return run.run_after or run.observed_at, run.observed_at, run.source_run_id
