"""Plan one alias: a step for each of its partitions."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from dagrun_proxy._schedule import Schedule
from dagrun_proxy.engine.plan.steps import Action, Gap, Plan, ProxyRuns, SourceRuns, Step, name_dates
from dagrun_proxy.engine.plan.synthesis import fill, schedule_of
from dagrun_proxy.engine.plan.table import decide, deciding_run
from dagrun_proxy.models import Problem, Subscription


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

    if schedule := schedule_of(subscription):
        # Any source run takes a partition, even one that run_types leaves out.
        taken = {partition for partition, runs in source.items() if runs} | target.keys()
        steps, refusals = _with_gaps_filled(steps, gaps, schedule, taken)
        problems += refusals
    return Plan([steps[partition] for partition in sorted(steps)], problems)


def refuse_before_start(steps: Iterable[Step], start_dates: Mapping[str, datetime]) -> Plan:
    """Turn the steps that would make a run before its proxy's `start_date` into problems."""
    allowed = []
    too_early = defaultdict(list)
    for step in steps:
        start_date = start_dates.get(step.alias)
        if step.action.makes_a_run and start_date and step.partition < start_date:
            too_early[step.alias].append(step.partition)
        else:
            allowed.append(step)

    problems = []
    for alias, dates in too_early.items():
        reason = (
            f"{name_dates(dates)}: before the proxy's start_date, {start_dates[alias].isoformat()}, so the run "
            "would have no task. Move start_date back, or leave it out."
        )
        problems.append(Problem("target", alias, reason))
    return Plan(allowed, problems)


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
        "that date and this collector did not make it. Clear or delete that run."
    )
    return Problem("target", subscription.alias, reason)
