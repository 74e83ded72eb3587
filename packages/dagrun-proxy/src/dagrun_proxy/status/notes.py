"""The notes that a collector leaves about its source, so that a wait can be explained without asking the source."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from dagrun_proxy.engine.marks import Marks
from dagrun_proxy.engine.plan.steps import SourceRuns
from dagrun_proxy.engine.plan.table import deciding_run
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.models import ExternalRunEvent, Problem, RunState

MAX_WAITING = 30
"""How many of an alias's unreleased partitions are noted. They are the latest ones."""


class Waiting(msgspec.Struct, omit_defaults=True):
    """The source run that decides an unreleased partition. A successful one is a run that could not be delivered."""

    partition: datetime
    state: RunState
    run_id: str
    url: str | None = None
    succeeded_at: datetime | None = None
    doubt: str | None = None


class AliasNotes(msgspec.Struct, omit_defaults=True):
    """`mark` is the time up to which it is delivered, and `dateless_at` when a run without a date last succeeded."""

    alias: str
    job: str
    mark: datetime | None = None
    waiting: list[Waiting] = []
    dateless_at: datetime | None = None


class Notes(msgspec.Struct):
    """One collector task's notes. `problems` are those of its latest collection, which began at `collected_at`."""

    dag_id: str
    task_id: str
    conn_id: str
    collected_at: datetime
    succeeded_at: datetime | None
    aliases: list[AliasNotes]
    problems: list[Problem]


def parse_notes(text: str | None) -> Notes | None:
    """Notes only describe, so any that cannot be read are as good as none."""
    try:
        return msgspec.json.decode(text or "", type=Notes)
    except msgspec.DecodeError:
        return None


class Notebook:
    """Brings a collector task's earlier notes up to date."""

    def __init__(self, task: CollectorTask, settings: Settings, earlier: str | None) -> None:
        self._task = task
        self._settings = settings
        self._succeeded_at = None
        self._aliases = {each.alias: AliasNotes(each.alias, each.origin_job_id) for each in settings.subscriptions}
        if notes := parse_notes(earlier):
            self._succeeded_at = notes.succeeded_at
            for noted in notes.aliases:
                if noted.alias in self._aliases and noted.job == self._aliases[noted.alias].job:
                    self._aliases[noted.alias] = noted

    def record(self, report: Report) -> None:
        deciding = self._deciding_runs(report)
        planned = {step.key for step in report.steps}
        unread = report.reading.failed_aliases
        for alias in report.aliases:
            noted = self._aliases[alias]
            # Every reading lists all unfinished runs, so one that is not listed now has finished or is gone.
            kept = [each for each in noted.waiting if each.state is not RunState.UNFINISHED or alias in unread]
            waiting = {each.partition: each for each in kept}
            for partition, run in deciding[alias].items():
                waiting.pop(partition, None)
                if run and (run.state != RunState.SUCCESS or (alias, partition) not in planned):
                    waiting[partition] = _waiting(partition, run)
            noted.waiting = [waiting[partition] for partition in sorted(waiting)[-MAX_WAITING:]]

        for run in report.reading.dateless:
            noted = self._aliases[run.subscription_alias]
            noted.dateless_at = max(run.observed_at, noted.dateless_at or run.observed_at)

    def close(self, marks: Marks, problems: Iterable[Problem], collected_at: datetime) -> str:
        """Return the notes as they are to be stored."""
        for alias, noted in self._aliases.items():
            noted.mark = marks[alias].mark
        problems = list(problems)
        notes = Notes(
            dag_id=self._task.dag_id,
            task_id=self._task.task_id,
            conn_id=self._settings.conn_id,
            collected_at=collected_at,
            succeeded_at=self._succeeded_at if problems else collected_at,
            aliases=list(self._aliases.values()),
            problems=problems,
        )
        return msgspec.json.encode(notes).decode()

    def _deciding_runs(self, report: Report) -> dict[str, dict[datetime, ExternalRunEvent | None]]:
        """A step may rest on more of a partition's runs than the window showed, so it has the last word."""
        deciding = {}
        for alias in report.aliases:
            source: SourceRuns = report.reading.runs.get(alias, {})
            subscription = self._settings.by_alias[alias]
            deciding[alias] = {partition: deciding_run(subscription, runs) for partition, runs in source.items()}
        for step in report.steps:
            deciding[step.alias][step.partition] = step.run
        return deciding


def _waiting(partition: datetime, run: ExternalRunEvent) -> Waiting:
    succeeded_at = run.observed_at if run.state == RunState.SUCCESS else None
    return Waiting(partition, RunState(run.state), run.source_run_id, run.url, succeeded_at, run.doubt)
