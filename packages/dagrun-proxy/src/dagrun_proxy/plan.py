"""The planner: from a partition's state on both sides to what must be done. Pure."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from dagrun_proxy.models import ExternalRunEvent, Problem, RunState, Span, Subscription
from dagrun_proxy.synthesis import MAX_GAP, Gap, Schedule


class ProxyState(StrEnum):
    """What the target holds at a partition."""

    GREEN = "green"  # ours, and successful or about to be
    FAILED = "failed"  # ours
    HALF_MIRRORED = "half_mirrored"  # ours, left queued by a collection that died while mirroring a failure
    FOREIGN = "foreign"  # triggered or released by hand, or made from another source
    FOREIGN_FAILED = "foreign_failed"


class Action(StrEnum):
    WAIT = "wait"
    KEEP = "keep"
    BLOCKED = "blocked"
    CREATE = "create"
    SYNTHESISE = "synthesise"
    REPLACE = "replace"
    WITHDRAW = "withdraw"
    MIRROR = "mirror"

    @property
    def writes(self) -> bool:
        return self not in (Action.WAIT, Action.KEEP, Action.BLOCKED)


@dataclass(frozen=True, slots=True)
class ProxyRun:
    """A run of a proxy DAG. `run_state` is Airflow's word for it."""

    run_id: str
    state: ProxyState
    run_state: str = "success"
    synthetic: bool = False
    source_logical_date: datetime | None = None
    interval: Span | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """What to do about one partition.

    Attributes:
        run: The source run that decides the partition's state. For a synthetic run, its later neighbour.
        proxy: What the target holds.
        gap: The gap that this step helps to fill.
        interval: The data interval of a synthetic run.
    """

    subscription: Subscription
    partition: datetime
    action: Action
    run: ExternalRunEvent | None
    proxy: ProxyRun | None
    gap: Gap | None = None
    interval: Span | None = None

    @property
    def key(self) -> tuple[str, datetime]:
        return self.subscription.alias, self.partition


Partitions = Mapping[datetime, Sequence[ExternalRunEvent]]
_PRECEDENCE = {RunState.FAILED: 0, RunState.UNFINISHED: 1, RunState.SUCCESS: 2}


def counted(subscription: Subscription, runs: Iterable[ExternalRunEvent]) -> Iterable[ExternalRunEvent]:
    return (run for run in runs if not subscription.run_types or run.run_type in subscription.run_types)


def deciding_run(subscription: Subscription, runs: Iterable[ExternalRunEvent]) -> ExternalRunEvent | None:
    """Return the run whose state is the partition's: the latest success, else unfinished run, else failure."""
    return max(
        counted(subscription, runs),
        key=lambda run: (_PRECEDENCE[run.state], run.observed_at, run.source_run_id),
        default=None,
    )


def decide(source: RunState | None, target: ProxyState | None, *, mirror: bool, withdraw: bool) -> Action:
    """The state table. `None` means that a side has no run."""
    match source, target:
        case RunState.SUCCESS, None:
            return Action.CREATE
        case RunState.SUCCESS, ProxyState.FAILED | ProxyState.HALF_MIRRORED:
            return Action.REPLACE
        case RunState.SUCCESS, ProxyState.FOREIGN_FAILED:
            return Action.BLOCKED
        case RunState.UNFINISHED, ProxyState.GREEN | ProxyState.FAILED | ProxyState.HALF_MIRRORED if withdraw:
            return Action.WITHDRAW
        case RunState.FAILED, None if mirror:
            return Action.MIRROR
        case RunState.FAILED, ProxyState.GREEN if withdraw:
            return Action.MIRROR if mirror else Action.WITHDRAW
        case RunState.FAILED, ProxyState.HALF_MIRRORED:
            return Action.MIRROR
    return Action.KEEP if target else Action.WAIT


def find_gaps(subscription: Subscription, source: Partitions, target: Mapping[datetime, ProxyRun]) -> list[Gap]:
    """Return the gaps before the successful partitions of `source`, if the subscription asks for synthesis."""
    if not (schedule := Schedule.of(subscription.missing_dagrun_policy)):
        return []
    return list(schedule.gaps(succeeded(subscription, source), released(target)))


def succeeded(subscription: Subscription, source: Partitions) -> list[datetime]:
    runs = ((partition, deciding_run(subscription, runs)) for partition, runs in source.items())
    return [partition for partition, run in runs if run and run.state == RunState.SUCCESS]


def released(target: Mapping[datetime, ProxyRun]) -> list[datetime]:
    return [date for date, proxy in target.items() if proxy.state in (ProxyState.GREEN, ProxyState.FOREIGN)]


def plan(
    subscription: Subscription,
    source: Partitions,
    target: Mapping[datetime, ProxyRun],
    gaps: Iterable[Gap] = (),
    *,
    withdraw: bool = True,
) -> tuple[list[Step], list[Problem]]:
    """Return a step for each partition of `source` and `gaps`, oldest first, and what cannot be done."""
    steps, problems = {}, []
    for partition, runs in source.items():
        run, proxy = deciding_run(subscription, runs), target.get(partition)
        action = decide(
            run.state if run else None,
            proxy.state if proxy else None,
            mirror=subscription.mirror_failures,
            withdraw=withdraw,
        )
        steps[partition] = Step(subscription, partition, action, run, proxy)
        if proxy and action is Action.BLOCKED:
            reason = (
                f"{partition.isoformat()} succeeded at the source, but the failed run {proxy.run_id!r} holds "
                "that date and this collector did not make it. Clear or delete that run."
            )
            problems.append(Problem("target", subscription.alias, reason))
    # Any source run takes a partition, even one that run_types leaves out.
    taken = {*target, *(partition for partition, runs in source.items() if runs)}
    known, schedule = sorted(steps), Schedule.of(subscription.missing_dagrun_policy)
    for gap in gaps:
        inside = known[bisect_right(known, gap.baseline) : bisect_left(known, gap.observed)]
        # An off-schedule run bounds no gap, so it need not wait for one.
        creates = (date for date in inside if steps[date].action is Action.CREATE)
        found = [steps.pop(date) for date in creates if schedule and schedule.holds(date)]
        filling = _fill(steps[gap.observed], gap, taken)
        if isinstance(filling, Problem):
            # Successes that the lookup found wait too: delivered, they would cut the gap short for a retry.
            problems.append(filling)
        else:
            steps.update((step.partition, replace(step, gap=gap)) for step in (*found, *filling))
    return [steps[partition] for partition in sorted(steps)], problems


def _fill(neighbour: Step, gap: Gap, taken: set[datetime]) -> list[Step] | Problem:
    subscription, run = neighbour.subscription, neighbour.run
    policy = subscription.missing_dagrun_policy
    schedule, most = Schedule.of(policy), min(policy.max_synthetic_dagruns or 0, MAX_GAP)
    if not (schedule and run and run.state == RunState.SUCCESS):
        return []
    missing = schedule.missing(gap, taken, most)
    if missing is None:
        advice = "Raise max_synthetic_dagruns, or trigger" if most < MAX_GAP else "Trigger"
        reason = (
            f"more than {most:,} partitions are missing between {gap.baseline.isoformat()} and "
            f"{gap.observed.isoformat()}, so none was synthesised. {advice} the proxy by hand at the last of them."
        )
        return Problem("source", subscription.alias, reason)

    def interval(before: datetime, partition: datetime, after: datetime) -> Span | None:
        if run.data_interval_start == run.data_interval_end:
            return None
        return (before, partition) if subscription.partition_by == "data_interval_end" else (partition, after)

    synthetic = replace(neighbour, action=Action.SYNTHESISE, proxy=None)
    return [replace(synthetic, partition=dates[1], interval=interval(*dates)) for dates in missing]
