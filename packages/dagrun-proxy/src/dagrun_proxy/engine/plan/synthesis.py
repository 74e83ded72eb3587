"""Find the gaps in a subscription's schedule, and plan the synthetic runs that fill them."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple

from dagrun_proxy._schedule import Schedule
from dagrun_proxy.engine.plan.steps import Action, Gap, Plan, ProxyRuns, SourceRuns, Step
from dagrun_proxy.engine.plan.table import successful_partitions
from dagrun_proxy.models import ExternalRunEvent, Problem, RunState, Span, Subscription

MAX_GAP = 10_000


class _Slot(NamedTuple):
    """A partition, with its neighbours on the schedule."""

    previous: datetime
    partition: datetime
    next: datetime


def schedule_of(subscription: Subscription) -> Schedule | None:
    """Return the schedule to fill gaps on. `None` if the subscription asks for no synthesis."""
    policy = subscription.missing_dagrun_policy
    if not policy.cron:
        return None
    return Schedule(policy.cron, policy.timezone or "UTC")


def gap_ends(subscription: Subscription, schedule: Schedule, source: SourceRuns) -> list[datetime]:
    """Return the successes that may have a gap before them, oldest first. One off the schedule bounds no gap."""
    return sorted(filter(schedule.holds, successful_partitions(subscription, source)))


def find_gaps(subscription: Subscription, source: SourceRuns, target: ProxyRuns) -> list[Gap]:
    """Return the gaps before the successful partitions of `source`, if the subscription asks for synthesis."""
    schedule = schedule_of(subscription)
    if schedule is None:
        return []
    ends = gap_ends(subscription, schedule, source)
    released = [partition for partition, proxy in target.items() if proxy.releases]
    known = sorted({*ends, *released})

    gaps = []
    for end in ends:
        baseline = _latest_before(end, known, schedule)
        if baseline is None:
            continue
        _, following = schedule.interval_from(baseline)
        if following < end:
            gaps.append(Gap(baseline, end, period=following - baseline))
    return gaps


def fill(gap: Gap, end: Step, schedule: Schedule, taken: Container[datetime]) -> Plan:
    """Plan a synthetic run for each partition of the gap that is not `taken`. `end` is the step after the gap."""
    subscription = end.subscription
    if end.run is None or end.run.state != RunState.SUCCESS:
        return Plan([], [])  # it has stopped being a success since the gap was found

    limit = min(subscription.missing_dagrun_policy.max_synthetic_dagruns or 0, MAX_GAP)
    free = (slot for slot in _slots_in(gap, schedule) if slot.partition not in taken)
    missing = list(islice(free, limit + 1))  # a gap may hold millions, so it is not walked to its end
    if len(missing) > limit:
        return Plan([], [_too_long(subscription, gap, limit)])

    steps = []
    for slot in missing:
        interval = _interval_of(slot, subscription, end.run)
        steps.append(replace(end, partition=slot.partition, action=Action.SYNTHESISE, proxy=None, interval=interval))
    return Plan(steps, [])


def _slots_in(gap: Gap, schedule: Schedule) -> Iterator[_Slot]:
    for (previous, partition), (_, following) in pairwise(schedule.intervals_from(gap.baseline)):
        if partition >= gap.observed:
            return
        yield _Slot(previous, partition, following)


def _latest_before(end: datetime, known: Sequence[datetime], schedule: Schedule) -> datetime | None:
    for index in reversed(range(bisect_left(known, end))):
        if schedule.holds(known[index]):
            return known[index]
    return None


def _interval_of(slot: _Slot, subscription: Subscription, neighbour: ExternalRunEvent) -> Span | None:
    """Give a synthetic run an interval like its real neighbour's."""
    if neighbour.data_interval_start == neighbour.data_interval_end:
        return None
    if subscription.partition_by == "data_interval_end":
        return slot.previous, slot.partition
    return slot.partition, slot.next


def _too_long(subscription: Subscription, gap: Gap, limit: int) -> Problem:
    advice = "Raise max_synthetic_dagruns, or trigger" if limit < MAX_GAP else "Trigger"
    reason = (
        f"more than {limit:,} partitions are missing between {gap.baseline.isoformat()} and "
        f"{gap.observed.isoformat()}, so none was synthesised. {advice} the proxy by hand at the last of them."
    )
    return Problem("source", subscription.alias, reason)
