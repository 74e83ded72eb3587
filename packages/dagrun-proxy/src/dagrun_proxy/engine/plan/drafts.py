"""A first plan for an alias, and the partitions that must be read again before it can be trusted.

A window shows only the runs that changed in it. That is enough to create a proxy run. But deleting one, failing one
or inventing one depends on all of a partition's runs, however old.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dagrun_proxy.engine.plan.planner import plan
from dagrun_proxy.engine.plan.steps import Action, Gap, Plan, ProxyRun, ProxyRuns, SourceRuns, Step
from dagrun_proxy.engine.plan.synthesis import find_gaps
from dagrun_proxy.hooks.spans import TICK, Spans
from dagrun_proxy.models import ExternalRunEvent, PartitionRange, Span, Subscription


@dataclass(frozen=True)
class Draft:
    """What is known of one alias once its window and the target are read. `doubts` are to be read again."""

    subscription: Subscription
    source: SourceRuns
    target: ProxyRuns
    gaps: list[Gap]
    doubts: list[PartitionRange]
    withdraw: bool

    def confirmed_by(self, source: SourceRuns) -> Plan:
        """Return the plan, given the source's runs after the doubts were read."""
        return plan(self.subscription, source, self.target, self.gaps, withdraw=self.withdraw)

    def unconfirmed(self) -> Plan:
        """Return the part of the plan that is safe although the doubts could not be read."""
        steps, problems = self.confirmed_by(self.source)
        return Plan([step for step in steps if not step.gap and not _needs_every_run(step)], problems)


def draft(
    subscription: Subscription,
    source: SourceRuns,
    target: ProxyRuns,
    *,
    withdraw: bool,
    synthesise: bool,
    survey: Span | None = None,
) -> Draft:
    """Draft a plan for the partitions of `source` and their gaps. With `survey`, for all that lie in it as well."""
    gaps = find_gaps(subscription, source, target) if synthesise else []
    stretches = [PartitionRange(subscription, gap.baseline + TICK, gap.observed - TICK, gap.period) for gap in gaps]
    if survey:
        stretches.append(PartitionRange(subscription, *survey))
        only_in_target: SourceRuns = {partition: [] for partition in target if partition >= survey[0]}
        source = {**only_in_target, **source}

    # An origin searches a stretch near its dates, and may miss a run whose logical date is far from its partition.
    # That partition would then look absent, so the known ones are also asked for singly, with their dates.
    in_a_stretch = Spans((stretch.first, stretch.last) for stretch in stretches)
    singles = []
    for step in plan(subscription, source, target, withdraw=withdraw).steps:
        if _needs_every_run(step) or step.partition in in_a_stretch:
            known_runs = source.get(step.partition, [])
            singles.append(range_of(subscription, step.partition, known_runs, step.proxy))
    return Draft(subscription, source, target, gaps, stretches + singles, withdraw)


def range_of(
    subscription: Subscription, partition: datetime, runs: Sequence[ExternalRunEvent], proxy: ProxyRun | None = None
) -> PartitionRange:
    """Describe one partition to an origin, with hints from the runs that are known to belong to it."""
    intervals = [(run.data_interval_start, run.data_interval_end) for run in runs]
    logical_dates = [run.logical_date for run in runs]
    if proxy:
        logical_dates.append(proxy.source_logical_date)
        if proxy.interval:
            intervals.append(proxy.interval)
    lengths = [end - start for start, end in intervals if start and end]
    longest = max(lengths, default=timedelta(0))
    return PartitionRange(subscription, partition, partition, longest, tuple(filter(None, logical_dates)))


def _needs_every_run(step: Step) -> bool:
    if step.action is Action.CREATE:
        return step.subscription.newest_run_decides  # a newer run may have failed before the window
    return step.action.writes
