"""Read the proxy DAGs' runs in bulk, and say what each one means."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import Any

from dagrun_proxy.engine.plan.steps import ProxyRun, ProxyState
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.target.meaning import may_mirror_a_failure, meaning_of, state_given_task
from dagrun_proxy.engine.target.ownership import NEVER, RUN_ID_PREFIX, conf_if_ours
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_runs, list_task_instances
from dagrun_proxy.hooks.narrowing import Faults
from dagrun_proxy.hooks.rows import Run, TaskInstance
from dagrun_proxy.hooks.spans import EVER, Spans, points
from dagrun_proxy.models import Span, utc

RunsByAlias = dict[str, dict[datetime, ProxyRun]]
_Key = tuple[str, datetime]


class RunReader:
    def __init__(self, settings: Settings, hook: AirflowApiHook) -> None:
        self._settings = settings
        self._hook = hook
        self._may_read_tasks = True
        self.faults = Faults()

    def read(self, wanted: Mapping[str, Collection[Span]]) -> RunsByAlias:
        """Return each alias's runs within its spans, by logical date."""
        found: RunsByAlias = {alias: {} for alias in wanted}
        mirrored = set()
        successful = set()
        for partition, run in self._list(wanted):
            conf = conf_if_ours(run, partition, self._settings)
            proxy = meaning_of(run, conf, self._settings.by_alias[run.dag_id])
            found[run.dag_id][partition] = proxy
            if may_mirror_a_failure(run, conf):
                mirrored.add((run.dag_id, partition))
            elif proxy.state is ProxyState.GREEN and run.state == "success":
                successful.add((run.dag_id, partition))

        # People mark and clear runs and tasks separately, so a run's state does not tell its task's.
        for (alias, partition), task_state in self._task_states(mirrored).items():
            proxy = found[alias][partition]
            found[alias][partition] = replace(proxy, state=state_given_task(proxy.state, task_state))
        for alias, partition in self._with_skipped_task(successful):
            found[alias][partition] = replace(found[alias][partition], state=ProxyState.TASK_SKIPPED)
        return found

    def damaged(self, aliases: Collection[str]) -> dict[str, set[datetime]]:
        """Return the partitions, of any age, whose proxy run has a skipped task or is a failure left queued."""
        mirroring = {alias for alias in aliases if self._settings.by_alias[alias].mirror_failures}
        left_queued = {"states": ["queued"], "run_after_gte": NEVER}
        parked = list_runs(self._hook, "logical_date", dag_ids=mirroring, faults=self.faults, **left_queued)
        rows: list[Run | TaskInstance] = [*parked.read(EVER, self._settings.page_size)]
        rows += self._skipped_tasks(set(aliases), EVER)

        partitions = defaultdict(set)
        for row in rows:
            if row.logical_date and row.dag_run_id.startswith(RUN_ID_PREFIX):
                partitions[row.dag_id].add(utc(row.logical_date))
        return partitions

    def _list(self, wanted: Mapping[str, Collection[Span]]) -> Iterator[tuple[datetime, Run]]:
        spans_of = {alias: Spans(spans) for alias, spans in wanted.items() if spans}
        listing = list_runs(self._hook, "logical_date", dag_ids=set(spans_of), faults=self.faults)
        for run in listing.stream(chain.from_iterable(wanted.values()), self._settings.page_size):
            if run.logical_date and run.logical_date in spans_of[run.dag_id]:
                yield utc(run.logical_date), run

    def _task_states(self, runs: set[_Key]) -> dict[_Key, str | None]:
        tasks = self._tasks({alias for alias, _ in runs}, points(date for _, date in runs))
        return {key: task.state for key, task in _by_run(tasks).items() if key in runs}

    def _with_skipped_task(self, runs: set[_Key]) -> set[_Key]:
        tasks = self._skipped_tasks({alias for alias, _ in runs}, points(date for _, date in runs))
        return runs & _by_run(tasks).keys()

    def _skipped_tasks(self, aliases: set[str], spans: Collection[Span]) -> list[TaskInstance]:
        """Delivery does not need the permission to read tasks, so without it nothing counts as skipped."""
        if not self._may_read_tasks:
            return []
        try:
            return self._tasks(aliases, spans, state=["skipped"])
        except AirflowApiError as error:
            if error.status != 403:
                raise
            self._may_read_tasks = False
            return []

    def _tasks(self, aliases: set[str], spans: Collection[Span], **filters: Any) -> list[TaskInstance]:
        listing = list_task_instances(self._hook, "logical_date", dag_ids=aliases, **filters)
        return listing.read(spans, self._settings.page_size)


def _by_run(tasks: Collection[TaskInstance]) -> dict[_Key, TaskInstance]:
    return {(task.dag_id, utc(task.logical_date)): task for task in tasks if task.logical_date}
