"""Read both sides, and give the status of each of a collector's partitions."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import preview
from dagrun_proxy.engine.marks import Marks
from dagrun_proxy.engine.plan.steps import Step
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.sides import Sides, connect
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, Problem
from dagrun_proxy.status.cells import Attention, Cell, worst
from dagrun_proxy.status.notes import Notes
from dagrun_proxy.status.reasons import Circumstances, explain

log = logging.getLogger(__name__)


_FOR_KEYED_RUNS = "Their partition keys are more than a date. Follow a job that sums up all the parts of a date."
# Room for a busy scheduler, and for a long collection.
_TOLERATED_LATENESS = timedelta(minutes=30)


@dataclass(frozen=True)
class Collector:
    """A collector task, with what it has stored. `next_due` is its schedule's first run after its last collection."""

    task: CollectorTask
    settings: Settings
    marks: Marks = field(default_factory=dict)
    notes: Notes | None = None
    next_due: datetime | None = None

    @property
    def aliases(self) -> list[str]:
        return list(self.settings.by_alias)


@dataclass(frozen=True)
class Survey:
    """`problems` need a person, and `warnings` may."""

    cells: list[Cell]
    problems: list[Problem]
    warnings: list[Problem]

    @property
    def attention(self) -> Attention:
        attentions = {cell.attention for cell in self.cells}
        if self.problems:
            attentions.add(Attention.NEEDED)
        if self.warnings:
            attentions.add(Attention.WARNING)
        return worst(attentions)


def survey(collector: Collector, since: datetime) -> Survey:
    """Cover the partitions that are dated, or that changed upstream, from `since` on."""
    settings, marks = collector.settings, collector.marks
    assignment = Assignment.for_window(ObservationWindow(since, None), settings, marks)
    with connect(settings) as sides:
        report = preview(sides, assignment, survey=(since, END_OF_TIME))
        unreachable = _beyond_reach(sides, marks, report.steps)
        paused_upstream = _paused_upstream(sides, report)
        standstill = _standstill(collector, sides.hook) if report.proxies.usable else None

    stored_problems = _not_seen_now(collector.notes, report)
    obstacles = {problem.alias: "the last collection had a problem with this alias" for problem in stored_problems}
    problems = report.problems + stored_problems
    paused_proxies = set(report.proxies.paused)
    for alias in sorted(paused_proxies):
        problems.append(Problem("target", alias, "the proxy DAG is paused, so its runs release nobody."))
    if standstill:
        problems.append(Problem("target", collector.task.dag_id, f"{standstill}."))
        obstacles = dict.fromkeys(settings.by_alias, standstill)

    cells = []
    for step in _informed(report):
        circumstances = Circumstances(
            proxy_is_paused=step.alias in paused_proxies,
            upstream_is_paused=step.alias in paused_upstream,
            will_be_collected=step.key not in unreachable,
            obstacle=obstacles.get(step.alias),
        )
        cells.append(explain(step, circumstances))

    only_dateless, warnings = _dateless_runs(report)
    warnings += [Problem("source", alias, "upstream is paused, so no run starts.") for alias in sorted(paused_upstream)]
    return Survey(cells, problems + only_dateless, warnings)


def _informed(report: Report) -> list[Step]:
    """Where the source could not be read, "there is no upstream run" would be a guess."""
    unread = report.reading.failed_aliases
    return [step for step in report.steps if step.run or step.alias not in unread]


def _beyond_reach(sides: Sides, marks: Marks, steps: Iterable[Step]) -> set[tuple[str, datetime]]:
    """Return the due writes that no collection will make, by planning what the next resync would read."""
    settings = sides.settings
    due = [step for step in steps if step.action.writes]
    now = datetime.now(UTC)
    windows = {}
    for alias in {step.alias for step in due}:
        mark = marks[alias].mark if alias in marks else now
        windows[alias] = ObservationWindow(min(mark - settings.lookback, now - settings.resync), None)
    reached = preview(sides, Assignment(windows, trusted=windows.keys(), repairs_anywhere=True))
    reached_keys = {step.key for step in reached.steps if step.action.writes}
    return {step.key for step in due if step.key not in reached_keys and step.alias not in reached.failed_aliases}


def _paused_upstream(sides: Sides, report: Report) -> set[str]:
    if report.reading.unread_aliases == sides.settings.by_alias.keys():
        return set()
    try:
        return sides.source.paused_aliases()
    except Exception:  # a plugin may raise anything, and this only refines a reason
        log.debug("The origin failed", exc_info=True)
        return set()


def _standstill(collector: Collector, hook: AirflowApiHook) -> str | None:
    """Say why no collection is coming, if none is."""
    if _is_paused(hook, collector.task.dag_id):
        return "the collector DAG is paused"
    if collector.next_due and datetime.now(UTC) - collector.next_due > _TOLERATED_LATENESS:
        return f"no collection has finished since one was due at {collector.next_due:%b %d %H:%M}"
    return None


def _is_paused(hook: AirflowApiHook, dag_id: str) -> bool:
    try:
        dag = find_dags(hook, [dag_id]).get(dag_id)
    except AirflowApiError:
        return False  # a target that is down has been reported already
    return dag is not None and bool(dag.is_paused)  # a collector need not live in its target


def _not_seen_now(notes: Notes | None, report: Report) -> list[Problem]:
    """Return the last collection's problems that a preview cannot meet, such as a refused write."""
    if notes is None:
        return []
    when = f"the collection at {notes.collected_at:%b %d %H:%M} reported"
    problems = []
    for problem in notes.problems:
        if problem.alias in report.aliases and problem.alias not in report.failed_aliases:
            problems.append(Problem(problem.side, problem.alias, f"{when}: {problem.reason}"))
    return problems


def _dateless_runs(report: Report) -> tuple[list[Problem], list[Problem]]:
    """Return a problem for each alias whose runs all lack a date, and a warning for each with some such runs."""
    problems, warnings = [], []
    keyed = {run.subscription_alias for run in report.reading.dateless if "partition_key" in run.metadata}
    for alias, count in Counter(run.subscription_alias for run in report.reading.dateless).items():
        reason = f"{count:,} successful upstream run(s) have no date, so they release nothing."
        if report.reading.runs.get(alias):
            warnings.append(Problem("source", alias, reason))
        else:
            advice = _FOR_KEYED_RUNS if alias in keyed else "Follow this job with partition_by='run_after'."
            problems.append(Problem("source", alias, f"{reason} {advice}"))
    return problems, warnings
