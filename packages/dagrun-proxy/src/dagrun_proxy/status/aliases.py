"""One alias, as far as the collector's notes and the target's runs tell of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from dagrun_proxy.models import utc
from dagrun_proxy.status.cells import Attention, Cell
from dagrun_proxy.status.evidence import Evidence
from dagrun_proxy.status.notes import AliasNotes, Waiting
from dagrun_proxy.status.reasons import Circumstances
from dagrun_proxy.status.stored import Notice, StoredCollector, StoredDag, StoredRun

_NO_COLLECTOR = (
    "No collector in this Airflow reports on this alias, so only its proxy runs are known. "
    "The collector has not run yet, is gone, cannot be parsed, or lives in another cluster."
)
_NO_PROXY = (
    "This Airflow has no proxy DAG with this id. It is not parsed, or its collector delivers to another cluster."
)


@dataclass
class Alias:
    """`dag` is `None` unless a proxy DAG has this id. `runs` are those that were read, by partition."""

    name: str
    dag: StoredDag | None
    collector: StoredCollector | None = None
    notes: AliasNotes | None = None
    problems: list[str] = field(default_factory=list)
    runs: dict[datetime, StoredRun] = field(default_factory=dict)

    @property
    def job(self) -> str | None:
        return self.notes.job if self.notes else None

    @property
    def partitions(self) -> list[datetime]:
        return sorted(self.runs.keys() | self._waiting.keys())

    def cell(self, partition: datetime) -> Cell:
        noted_at = self.collector.notes.collected_at if self.collector else None
        run, waiting = self.runs.get(partition), self._waiting.get(partition)
        return Evidence(self.name, partition, self.job, run, waiting, noted_at).cell(self._circumstances)

    def unreleased(self, partitions: Iterable[datetime]) -> list[Cell]:
        """Most partitions are plainly released, and explaining those too would slow a page of many aliases."""
        cells = [self.cell(partition) for partition in partitions if not self._is_plainly_released(partition)]
        return [cell for cell in cells if not cell.is_released]

    def notices(self, now: datetime) -> list[Notice]:
        notices = [Notice(text) for text in self.problems]
        if self.dag is None:
            notices.append(Notice(_NO_PROXY, Attention.WARNING))
        elif self.dag.is_paused:
            notices.append(Notice("The proxy DAG is paused, so its runs release nobody."))
        if self.collector is None:
            return [*notices, Notice(_NO_COLLECTOR, Attention.WARNING)]
        if self.notes and self.notes.dateless_at and not self.partitions:
            advice = "Follow this job with partition_by='run_after'."
            notices.append(Notice(f"Upstream's successful runs have no date, so they release nothing. {advice}"))
        return notices + self.collector.notices(now)

    def _is_plainly_released(self, partition: datetime) -> bool:
        run = self.runs.get(partition)
        return run is not None and run.state == run.task_state == "success" and partition not in self._waiting

    @cached_property
    def _waiting(self) -> dict[datetime, Waiting]:
        return {utc(each.partition): each for each in self.notes.waiting} if self.notes else {}

    @cached_property
    def _circumstances(self) -> Circumstances:
        return Circumstances(
            proxy_is_paused=self.dag is not None and self.dag.is_paused,
            obstacle=self._obstacle(),
            absence="no upstream run is on record",
        )

    def _obstacle(self) -> str | None:
        if self.collector is None:
            return "no collector here reports on this alias"
        if self.problems:
            return "the last collection had a problem with this alias"
        return None


def gather_aliases(dags: Mapping[str, StoredDag], collectors: Iterable[StoredCollector]) -> dict[str, Alias]:
    """Return every proxy DAG and every noted alias.

    Where several collectors feed one alias, it has the notes of the latest that is not paused, and the problems of
    all that are not paused.
    """
    proxies = {dag_id: dag for dag_id, dag in dags.items() if dag.is_proxy}
    aliases = {name: Alias(name, dag) for name, dag in proxies.items()}
    for collector in sorted(collectors, key=lambda each: (not each.dag.is_paused, each.notes.collected_at)):
        problems = _problems_by_alias(collector)
        for noted in collector.notes.aliases:
            name = noted.alias
            all_problems = problems.get(name, []) + _standing_problems(aliases.get(name))
            aliases[name] = Alias(name, proxies.get(name), collector, noted, all_problems)
    return aliases


def _standing_problems(alias: Alias | None) -> list[str]:
    if alias is None or alias.collector is None or alias.collector.dag.is_paused:
        return []
    return alias.problems


def _problems_by_alias(collector: StoredCollector) -> dict[str, list[str]]:
    problems = defaultdict(list)
    for problem in collector.notes.problems:
        if collector.is_visible:
            problems[problem.alias].append(f"The last collection reported: {problem.reason}")
        else:
            problems[problem.alias] = ["The last collection had a problem with this alias. You may not read its DAG."]
    return problems
