"""One collection: read the source, read the target, plan, and write."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from datetime import datetime
from time import sleep
from typing import NamedTuple

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.plan.steps import Plan, SourceRuns, Step
from dagrun_proxy.engine.planning import check_proxies, make_plan
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.source import Reading
from dagrun_proxy.engine.target.proxies import ProxyDags
from dagrun_proxy.engine.window import READING_LIFE
from dagrun_proxy.engine.write.backlog import BacklogMarker
from dagrun_proxy.engine.write.editor import RunEditor
from dagrun_proxy.engine.write.writer import Outcome, Progress, Writer
from dagrun_proxy.models import ExternalRunEvent, Problem, Span

_CONFLICT_WAITS = (0, 0.5, 1, 2, 4, 8)
_MAX_FRUITLESS_READINGS = 3
_TOO_SLOW = f"reading both sides keeps taking over {READING_LIFE.seconds} s, too long to write safely after it."


class _Opening(NamedTuple):
    reading: Reading
    missing_jobs: list[Problem]
    proxies: ProxyDags


class _Delivery(NamedTuple):
    """What has come of a collection so far.

    Attributes:
        reading: The latest reading of the source.
        proxies: The proxy DAGs that have been looked up.
        steps: The steps that were carried out or needed no write.
        problems: What could not be planned or written.
        conflicts: The failures of the latest plan that a new one may overcome.
    """

    reading: Reading
    proxies: ProxyDags
    steps: list[Step]
    problems: list[Problem]
    conflicts: list[Problem]


def preview(sides: Sides, assignment: Assignment, survey: Span | None = None) -> Report:
    """Plan a collection without changing anything."""
    opening = _open(sides, assignment)
    wanted = opening.reading.runs_of(assignment.windows.keys() - opening.proxies.refused)
    plan, proxies = make_plan(sides, assignment, wanted, opening.proxies, survey)
    return _report(sides, assignment, opening, _Delivery(opening.reading, proxies, plan.steps, plan.problems, []))


def collect(sides: Sides, assignment: Assignment, progress: Progress | None = None) -> Report:
    """Deliver all that can be delivered of each alias's window."""
    opening = _open(sides, assignment)
    aliases = assignment.windows.keys() - opening.proxies.refused
    nothing_yet = _Delivery(opening.reading, opening.proxies, steps=[], problems=[], conflicts=[])
    delivery = _deliver(sides, assignment, nothing_yet, aliases, progress)

    # A conflict means that another writer came first, or that a run cannot be deleted while it runs.
    for wait in _CONFLICT_WAITS:
        if not delivery.conflicts:
            break
        sleep(wait)
        delivery = _deliver(sides, assignment, delivery, {conflict.alias for conflict in delivery.conflicts})
    return _report(sides, assignment, opening, delivery)


def _open(sides: Sides, assignment: Assignment) -> _Opening:
    """Read the source, and check the jobs and proxies that are due for it."""
    reading = sides.source.read(assignment.windows)
    unread = reading.unread_aliases
    missing_jobs = sides.source.check([alias for alias in assignment.unchecked if alias not in unread])
    return _Opening(reading, missing_jobs, check_proxies(sides, assignment.unchecked, assignment.distrusted))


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
        plan, proxies = make_plan(sides, assignment, wanted, proxies)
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


def _write(sides: Sides, plan: Plan, reading: Reading, proxies: ProxyDags, progress: Progress | None) -> Outcome:
    editor = RunEditor(sides.settings, sides.hook, deadline=reading.began + READING_LIFE)
    marker = BacklogMarker(sides.hook, plan.steps, set(proxies.paused))
    with sides.hook.guarded_by(editor.refuse_a_late_retry):
        return Writer(editor, marker, progress).apply(plan.steps)


def _report(sides: Sides, assignment: Assignment, opening: _Opening, end: _Delivery) -> Report:
    problems = end.reading.problems + opening.missing_jobs + end.proxies.problems + end.problems + end.conflicts
    return Report(
        subscriptions=sides.settings.by_alias,
        aliases=assignment.windows.keys(),
        reading=opening.reading,
        proxies=end.proxies,
        checked=set(assignment.unchecked),
        missing_jobs={problem.alias for problem in opening.missing_jobs},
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
