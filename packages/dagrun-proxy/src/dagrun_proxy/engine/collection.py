"""One collection: read the source, read the target, plan, and write."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import datetime
from time import sleep
from typing import NamedTuple

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.plan.finishing import refuse_before_start, with_announcement
from dagrun_proxy.engine.plan.steps import Plan, SourceRuns, Step
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.source import Reading
from dagrun_proxy.engine.target.proxies import ProxyDags
from dagrun_proxy.engine.window import READING_LIFE
from dagrun_proxy.engine.write.backlog import Marker
from dagrun_proxy.engine.write.editor import RunEditor
from dagrun_proxy.engine.write.writer import Outcome, Progress, Writer
from dagrun_proxy.models import ExternalRunEvent, Problem, Span

_CONFLICT_WAITS = (0, 0.5, 1, 2, 4, 8)
_MAX_FRUITLESS_READINGS = 3
_TOO_SLOW = f"reading both sides keeps taking over {READING_LIFE.seconds} s, too long to write safely after it."


class _Delivery(NamedTuple):
    """What has come of a collection so far.

    Attributes:
        reading: The latest reading of the source.
        proxies: The proxy DAGs that have been looked up.
        steps: The steps that were carried out or needed no write.
        conflicts: The failures of the latest plan that a new one may overcome.
    """

    reading: Reading
    proxies: ProxyDags
    steps: list[Step]
    problems: list[Problem]
    conflicts: list[Problem]


def preview(sides: Sides, assignment: Assignment, survey: Span | None = None) -> Report:
    """Plan a collection without changing anything."""
    start = _begin(sides, assignment)
    wanted = start.reading.runs_of(assignment.windows.keys() - start.proxies.refused)
    plan, proxies = _plan(sides, assignment, wanted, start.proxies, survey)
    problems = start.problems + plan.problems
    return _report(sides, assignment, start, _Delivery(start.reading, proxies, plan.steps, problems, []))


def collect(sides: Sides, assignment: Assignment, progress: Progress | None = None) -> Report:
    """Deliver all that can be delivered of each alias's window."""
    start = _begin(sides, assignment)
    aliases = assignment.windows.keys() - start.proxies.refused
    delivery = _deliver(sides, assignment, start, aliases, progress)

    # A conflict means that another writer came first, or that a run cannot be deleted while it runs.
    for wait in _CONFLICT_WAITS:
        if not delivery.conflicts:
            break
        sleep(wait)
        delivery = _deliver(sides, assignment, delivery, {conflict.alias for conflict in delivery.conflicts})
    return _report(sides, assignment, start, delivery)


def _begin(sides: Sides, assignment: Assignment) -> _Delivery:
    """Read the source, and check the jobs and proxies that are due for it. Its `problems` are the missing jobs."""
    reading = sides.source.read(assignment.windows)
    unread = reading.unread_aliases
    missing_jobs = sides.source.check([alias for alias in assignment.unchecked if alias not in unread])
    proxies = sides.proxies(assignment.unchecked, assignment.distrusted)
    return _Delivery(reading, proxies, [], missing_jobs, [])


def _deliver(
    sides: Sides, assignment: Assignment, so_far: _Delivery, aliases: Set[str], progress: Progress | None = None
) -> _Delivery:
    """Plan and write. Whenever the reading grows too old to write on, refresh it and plan what is left again."""
    reading, proxies = so_far.reading, so_far.proxies
    steps = list(so_far.steps)
    problems = list(so_far.problems)
    conflicts: list[Problem] = []
    wanted = reading.runs_of(aliases)
    fruitless_readings = 0
    while fruitless_readings < _MAX_FRUITLESS_READINGS:
        plan, proxies = _plan(sides, assignment, wanted, proxies)
        outcome = _write(sides, plan, reading, proxies, progress)
        steps += [step for step in plan.steps if not step.action.writes] + outcome.done
        problems += plan.problems + outcome.problems
        conflicts += outcome.conflicts
        if not outcome.stale:
            return _Delivery(reading, proxies, steps, problems, conflicts)

        fruitless_readings = 0 if outcome.done else fruitless_readings + 1
        reading = sides.source.refresh(reading)
        wanted = _runs_behind(outcome.stale, reading)
    problems += [Problem("source", alias, _TOO_SLOW) for alias in wanted]
    return _Delivery(reading, proxies, steps, problems, conflicts)


def _plan(
    sides: Sides,
    assignment: Assignment,
    wanted: Mapping[str, SourceRuns],
    proxies: ProxyDags,
    survey: Span | None = None,
) -> tuple[Plan, ProxyDags]:
    """Plan, and look up the proxy DAGs that the plan would write to. Return the plan, and all the DAGs known now."""
    plan = sides.plan(wanted, assignment, survey)
    to_write = {step.alias for step in plan.steps if step.action.writes}
    proxies |= sides.proxies(sorted(to_write - proxies.usable.keys()), assignment.distrusted)

    refused = proxies.refused
    steps = []
    for step in plan.steps:
        if step.alias not in refused:
            announce_from = assignment.announce_from.get(step.alias)
            steps.append(with_announcement(step, assignment.windows[step.alias], announce_from))
    steps, too_early = refuse_before_start(steps, proxies.start_dates)
    problems = plan.problems if assignment.skips_before_start else plan.problems + too_early
    return Plan(steps, problems), proxies


def _write(sides: Sides, plan: Plan, reading: Reading, proxies: ProxyDags, progress: Progress | None) -> Outcome:
    editor = RunEditor(sides.settings, sides.hook, deadline=reading.began + READING_LIFE)
    marker = Marker(sides.hook, plan.steps, set(proxies.paused))
    return Writer(editor, marker, progress).apply(plan.steps)


def _report(sides: Sides, assignment: Assignment, start: _Delivery, end: _Delivery) -> Report:
    problems = end.reading.problems + end.proxies.problems + end.problems + end.conflicts
    return Report(
        subscriptions=sides.settings.by_alias,
        aliases=assignment.windows.keys(),
        reading=start.reading,
        proxies=end.proxies,
        checked=set(assignment.unchecked),
        missing_jobs={problem.alias for problem in start.problems},
        steps=_one_per_partition(end.steps),
        problems=list(dict.fromkeys(problems)),
    )


def _runs_behind(steps: Iterable[Step], reading: Reading) -> dict[str, SourceRuns]:
    """Return the source runs from which these steps can be planned again."""
    wanted: dict[str, dict[datetime, Sequence[ExternalRunEvent]]] = defaultdict(dict)
    for step in steps:
        partition = step.gap.observed if step.gap else step.partition
        if runs := reading.runs.get(step.alias, {}).get(partition):
            wanted[step.alias][partition] = runs
    return dict(wanted)


def _one_per_partition(steps: Iterable[Step]) -> list[Step]:
    """Of a partition that was planned more than once, keep the last write, or else the first step."""
    chosen: dict[tuple[str, datetime], Step] = {}
    for step in steps:
        if step.action.writes or step.key not in chosen:
            chosen[step.key] = step
    return list(chosen.values())
