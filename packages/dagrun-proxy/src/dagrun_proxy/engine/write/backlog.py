"""Make a backlog of runs green without the scheduler, which examines 20 runs a loop and would keep real DAGs waiting.

The runs are created with `run_after` a little ahead, so that the scheduler leaves them alone, and are then marked
successful in bulk. Whatever is not marked, for any reason, the scheduler finishes once that time has come.
"""

import logging
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from dagrun_proxy.engine.plan.steps import Step
from dagrun_proxy.engine.target.ownership import proxy_run_id
from dagrun_proxy.engine.write.editor import run_path, task_path
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.hooks.dags import tasks_of
from dagrun_proxy.hooks.permissions import EDIT_RUNS, EDIT_TASKS
from dagrun_proxy.hooks.rows import TaskInstancePage

log = logging.getLogger(__name__)

SMALLEST_BACKLOG = 20
"""Fewer runs than this fit in one loop of the scheduler."""
HOLD_TIME = timedelta(seconds=90)

_ALL_RUNS = "/dags/~/dagRuns"
_ALL_TASKS = "/dags/~/dagRuns/~/taskInstances"
_OUR_OPERATORS = ("EmptyOperator", "AnnounceReleaseOperator")


class _BulkResult(msgspec.Struct):
    success: list[str] = []
    errors: list[dict[str, Any]] = []


class _BulkAnswer(msgspec.Struct):
    update: _BulkResult


class BacklogMarker:
    """Marks the runs of one plan. After its first failure it marks no more."""

    def __init__(self, hook: AirflowApiHook, steps: Iterable[Step], paused: Collection[str]) -> None:
        self._hook = hook
        self._now = datetime.now(UTC)
        self._task_ids: dict[str, str] = {}
        self._has_bulk_calls = True
        aliases = [step.alias for step in steps if self._suits(step) and step.alias not in paused]
        if len(aliases) >= SMALLEST_BACKLOG:
            try:
                self._prepare(sorted(set(aliases)))
            except AirflowApiError as error:
                self._give_up(error)

    def will_mark(self, step: Step) -> bool:
        return step.alias in self._task_ids and self._suits(step)

    def mark(self, created: Iterable[Step]) -> None:
        """Mark each run's task, and then the runs whose task is green. A run marked first would skip its task."""
        steps = list(filter(self.will_mark, created))
        if not steps:
            return
        try:
            if self._has_bulk_calls:
                self._mark_runs(self._mark_tasks(steps))
            else:
                for step in steps:
                    self._mark_singly(step)
        except AirflowApiError as error:
            self._give_up(error)

    def _suits(self, step: Step) -> bool:
        # Marking emits no asset event, and would release a partition before its date.
        return step.action.releases and not step.announces and step.partition <= self._now

    def _prepare(self, aliases: Sequence[str]) -> None:
        """Find out what is allowed before any run is held back, since a run that is not marked starts late."""
        nothing: dict[str, Any] = {"actions": []}
        self._hook.request("PATCH", f"{dag_path(aliases[0])}/dagRuns/~/taskInstances", json=nothing, needs=EDIT_TASKS)
        try:
            self._hook.request("PATCH", _ALL_RUNS, json=nothing, needs=EDIT_RUNS)
        except AirflowApiError as error:
            if error.status not in (404, 405):
                raise
            self._has_bulk_calls = False  # before Airflow 3.3

        for alias in aliases:
            tasks = tasks_of(self._hook, alias)
            # Work that someone has added to a proxy DAG must really run.
            if len(tasks) == 1 and tasks[0].operator_name in _OUR_OPERATORS:
                self._task_ids[alias] = tasks[0].task_id

    def _mark_tasks(self, steps: Sequence[Step]) -> list[Step]:
        """Return the steps whose task the server confirms."""
        entities = []
        step_of_key = {}
        for step in steps:
            run = _run_entity(step)
            task_id = self._task_ids[step.alias]
            entities.append({**run, "task_id": task_id, "map_index": -1, "new_state": "success"})
            step_of_key[f"{step.alias}.{run['dag_run_id']}.{task_id}[-1]"] = step
        confirmed = self._update(_ALL_TASKS, entities, EDIT_TASKS)
        return [step_of_key[key] for key in confirmed if key in step_of_key]

    def _mark_runs(self, steps: Sequence[Step]) -> None:
        self._update(_ALL_RUNS, [{**_run_entity(step), "state": "success"} for step in steps], EDIT_RUNS)

    def _update(self, path: str, entities: Sequence[object], needs: Sequence[str]) -> list[str]:
        body = {"actions": [{"action": "update", "entities": entities, "action_on_non_existence": "skip"}]}
        result: _BulkResult = self._hook.request("PATCH", path, json=body, into=_BulkAnswer, needs=needs).update
        if result.errors:
            raise AirflowApiError(f"PATCH {path} failed: {result.errors[0].get('error')}")
        return result.success

    def _mark_singly(self, step: Step) -> None:
        path = task_path(step, self._task_ids[step.alias])
        body = {"new_state": "success"}
        marked = self._hook.request("PATCH", path, json=body, into=TaskInstancePage, needs=EDIT_TASKS)
        if [task.state for task in marked.rows] == ["success"]:
            self._hook.request("PATCH", run_path(step), json={"state": "success"}, needs=EDIT_RUNS)

    def _give_up(self, error: AirflowApiError) -> None:
        self._task_ids = {}
        log.warning("The scheduler will finish this backlog, which is slower than marking its runs: %s", error)


def _run_entity(step: Step) -> dict[str, str]:
    return {"dag_id": step.alias, "dag_run_id": proxy_run_id(step.alias, step.partition)}
