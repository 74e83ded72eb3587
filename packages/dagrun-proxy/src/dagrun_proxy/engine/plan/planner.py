"""Plan one alias: a step for each of its partitions."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain

from dagrun_proxy._schedule import Schedule
from dagrun_proxy.engine.plan.steps import Action, Gap, Plan, ProxyRuns, ProxyState, SourceRuns, Step
from dagrun_proxy.engine.plan.synthesis import fill, schedule_of
from dagrun_proxy.engine.plan.table import decide, deciding_run
from dagrun_proxy.models import Problem, RunState, Subscription


def plan(
    subscription: Subscription,
    source: SourceRuns,
    target: ProxyRuns,
    gaps: Sequence[Gap] = (),
    *,
    withdraw: bool = True,
) -> Plan:
    """Return a step for each partition of `source` and `gaps`, oldest first, and what cannot be done."""
    steps = {}
    problems = []
    for partition, runs in source.items():
        run = deciding_run(subscription, runs)
        proxy = target.get(partition)
        source_state = run.state if run else None
        target_state = proxy.state if proxy else None
        action = decide(source_state, target_state, mirror=subscription.mirror_failures, withdraw=withdraw)
        steps[partition] = Step(subscription, partition, action, run, proxy)
        if action is Action.BLOCKED:
            problems.append(_blocked(subscription, partition, target[partition].run_id))

    if withdraw:
        for partition in _displaced(source, target, steps) + _contradicted(source, target, steps):
            steps[partition] = Step(subscription, partition, Action.WITHDRAW, None, target[partition])

    if schedule := schedule_of(subscription):
        # Any source run takes a partition, even one that run_types leaves out.
        taken = {partition for partition, runs in source.items() if runs} | target.keys()
        steps, refusals = _with_gaps_filled(steps, gaps, schedule, taken)
        problems += refusals
    return Plan([steps[partition] for partition in sorted(steps)], problems)


def _displaced(source: SourceRuns, target: ProxyRuns, steps: Mapping[datetime, Step]) -> list[datetime]:
    """Return the partitions whose source run still exists, but now belongs elsewhere or no longer counts."""
    partition_made_from = {}
    for partition, proxy in target.items():
        is_decided = partition in steps and steps[partition].run is not None
        if proxy.source_run_id and proxy.state is not ProxyState.FOREIGN and not is_decided:
            partition_made_from[proxy.source_run_id, proxy.source_logical_date] = partition

    displaced = []
    for run in chain.from_iterable(source.values()):
        if made := partition_made_from.get((run.source_run_id, run.logical_date)):
            displaced.append(made)
    return displaced


def _contradicted(source: SourceRuns, target: ProxyRuns, steps: Mapping[datetime, Step]) -> list[datetime]:
    """Return the synthetic releases at which only runs that `run_types` leaves out exist, and none has succeeded."""
    contradicted = []
    for partition, step in steps.items():
        is_synthetic = partition in target and target[partition].synthetic
        states = {run.state for run in source[partition]} if is_synthetic else set()
        if step.run is None and states and RunState.SUCCESS not in states:
            contradicted.append(partition)
    return contradicted


def _with_gaps_filled(
    planned: Mapping[datetime, Step], gaps: Iterable[Gap], schedule: Schedule, taken: set[datetime]
) -> tuple[dict[datetime, Step], list[Problem]]:
    steps = dict(planned)
    problems = []
    partitions = sorted(planned)
    for gap in gaps:
        inside = partitions[bisect_right(partitions, gap.baseline) : bisect_left(partitions, gap.observed)]
        # Real successes inside a gap share its fate. Delivered on their own, they would become the next
        # collection's baseline, and the partitions before them would never be filled.
        successes = []
        for partition in inside:
            if planned[partition].action is Action.CREATE and schedule.holds(partition):
                successes.append(steps.pop(partition))

        filling = fill(gap, planned[gap.observed], schedule, taken)
        problems += filling.problems
        if not filling.problems:
            for step in successes + filling.steps:
                steps[step.partition] = replace(step, gap=gap)
    return steps, problems


def _blocked(subscription: Subscription, partition: datetime, run_id: str) -> Problem:
    reason = (
        f"{partition.isoformat()} succeeded at the source, but the failed run {run_id!r} holds "
        "that date and this collector did not make it. Delete that run."
    )
    return Problem("target", subscription.alias, reason)
