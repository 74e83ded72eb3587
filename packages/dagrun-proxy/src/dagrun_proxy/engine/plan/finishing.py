"""The last touches to a plan: a proxy's `start_date`, and which releases are announced."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from dagrun_proxy.engine.plan.steps import Plan, Step, name_dates
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, Problem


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


def with_announcement(step: Step, window: ObservationWindow, announce_from: datetime | None) -> Step:
    """Have a release announced if its source run succeeded at or after `announce_from`."""
    if not (announce_from and step.subscription.asset and step.action.releases and step.run):
        return step
    succeeded_by = step.run.observed_at
    was_marked_by_hand = succeeded_by < window.start and step.gap is None
    if was_marked_by_hand:
        succeeded_by = window.end or END_OF_TIME  # it kept its old completion time, and changed within the window
    return replace(step, announces=succeeded_by >= announce_from)
