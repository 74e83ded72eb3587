"""One collection: read the source, read the target, plan, and write."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from time import sleep
from typing import NamedTuple

from dagrun_proxy.engine.plan.steps import Plan, SourceRuns, Step
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.source import Reading
from dagrun_proxy.engine.target.proxies import ProxyDags
from dagrun_proxy.engine.window import READING_LIFE
from dagrun_proxy.engine.write.editor import RunEditor
from dagrun_proxy.engine.write.writer import Outcome, Progress, Writer
from dagrun_proxy.models import ExternalRunEvent, ObservationWindow, Problem, Span

_CONFLICT_WAITS = (0, 0.5, 1, 2, 4, 8)
_MAX_FRUITLESS_READINGS = 3
_TOO_SLOW = f"reading both sides keeps taking over {READING_LIFE.seconds} s, too long to write safely after it."


class _Delivery(NamedTuple):
    """`steps` are those that were carried out or needed no write. `reading` is the latest one."""

    reading: Reading
    steps: list[Step]
    problems: list[Problem]
    conflicts: list[Problem]


def preview(sides: Sides, windows: Mapping[str, ObservationWindow], survey: Span | None = None) -> Report:
    """Plan a collection without changing anything."""
    reading = sides.source.read(windows)
    proxies = sides.proxies(windows)
    plan = sides.plan(reading.runs_of(proxies.usable), proxies, survey)
    problems = reading.problems + proxies.problems + plan.problems
    return Report(sides.settings.by_alias, reading, proxies, plan.steps, problems)


def collect(sides: Sides, windows: Mapping[str, ObservationWindow], progress: Progress | None = None) -> Report:
    """Deliver all that can be delivered of each alias's window."""
    reading = sides.source.read(windows)
    proxies = sides.proxies(windows)
    latest = _deliver(sides, reading, proxies.usable, proxies, progress)
    steps, problems = latest.steps, latest.problems

    # A conflict means that another writer came first, or that a run cannot be deleted while it runs.
    for wait in _CONFLICT_WAITS:
        if not latest.conflicts:
            break
        sleep(wait)
        latest = _deliver(sides, latest.reading, {conflict.alias for conflict in latest.conflicts}, proxies)
        steps += latest.steps
        problems += latest.problems

    problems = latest.reading.problems + proxies.problems + problems + latest.conflicts
    return Report(sides.settings.by_alias, reading, proxies, _one_per_partition(steps), list(dict.fromkeys(problems)))


def _deliver(
    sides: Sides, reading: Reading, aliases: Iterable[str], proxies: ProxyDags, progress: Progress | None = None
) -> _Delivery:
    """Plan and write. Whenever the reading grows too old to write on, refresh it and plan what is left again."""
    steps: list[Step] = []
    problems: list[Problem] = []
    conflicts: list[Problem] = []
    wanted = reading.runs_of(aliases)
    fruitless_readings = 0
    while fruitless_readings < _MAX_FRUITLESS_READINGS:
        plan = sides.plan(wanted, proxies)
        outcome = _write(sides, plan, reading, progress)
        steps += [step for step in plan.steps if not step.action.writes] + outcome.done
        problems += plan.problems + outcome.problems
        conflicts += outcome.conflicts
        if not outcome.stale:
            return _Delivery(reading, steps, problems, conflicts)

        fruitless_readings = 0 if outcome.done else fruitless_readings + 1
        reading = sides.source.refresh(reading)
        wanted = _runs_behind(outcome.stale, reading)
    problems += [Problem("source", alias, _TOO_SLOW) for alias in wanted]
    return _Delivery(reading, steps, problems, conflicts)


def _write(sides: Sides, plan: Plan, reading: Reading, progress: Progress | None) -> Outcome:
    editor = RunEditor(sides.settings, sides.hook, deadline=reading.began + READING_LIFE)
    return Writer(editor, progress).apply(plan.steps)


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
