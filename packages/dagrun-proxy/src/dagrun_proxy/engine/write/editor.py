"""The requests that carry out one step."""

from collections.abc import Container, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from dagrun_proxy.engine.plan.steps import Action, ProxyState, Step
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.target.ownership import proxy_run_id
from dagrun_proxy.engine.write.new_run import new_run_body
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks import permissions
from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.hooks.rows import TaskInstancePage

# With the reading's life and a request's default timeout, this stays within the time by which a mark lags.
_TIME_FOR_RETRIES = timedelta(minutes=2)


class ConflictError(Exception):
    """The target no longer is as the plan assumed, or cannot be changed just now."""


class StalePlanError(Exception):
    """The source was read too long ago for this write to be safe."""


class RunEditor:
    """Changes proxy runs. It begins no request after `deadline`."""

    def __init__(self, settings: Settings, hook: AirflowApiHook, deadline: datetime) -> None:
        self._settings = settings
        self._hook = hook
        self._deadline = deadline

    def apply(self, step: Step, hold_until: datetime | None = None) -> None:
        """Carry out one step. Wherever this is cut short, the next plan completes it.

        A new run is kept from the scheduler until `hold_until`.
        """
        is_half_mirrored = step.proxy is not None and step.proxy.state is ProxyState.HALF_MIRRORED
        if step.action is Action.REPAIR:
            self._clear(step)
        elif step.action is Action.MIRROR and is_half_mirrored:
            self._fail(step)
        else:
            self._replace(step, hold_until)

    def _replace(self, step: Step, hold_until: datetime | None) -> None:
        """Delete the run that is there, if any, and make the one that is due, if any."""
        if step.proxy:
            self._delete(step)
        if step.run and step.action.makes_a_run:
            body = new_run_body(step, step.run, self._settings, hold_until)
            self._send("POST", f"{dag_path(step.alias)}/dagRuns", body, permissions.CREATE_RUNS, conflicts=[409])
        if step.action is Action.MIRROR:
            self._fail(step)

    def _clear(self, step: Step) -> None:
        """Have the scheduler run the task. Marking it instead would emit no asset event."""
        self._send("POST", f"{run_path(step)}/clear", {"dry_run": False}, permissions.EDIT_RUNS, conflicts=[404, 409])

    def _delete(self, step: Step) -> None:
        try:
            self._send("DELETE", run_path(step), None, permissions.DELETE_RUNS, conflicts=[409])
        except AirflowApiError as error:
            if error.status != 404:
                raise

    def _fail(self, step: Step) -> None:
        """Fail the task, then the run. Failing the run first would mark its task skipped, which stops no sensor."""
        tasks_path = f"{run_path(step)}/taskInstances"
        tasks = self._send("GET", tasks_path, None, permissions.READ_TASKS, conflicts=[404], into=TaskInstancePage)
        for task in tasks.rows:
            if task.state != "failed":
                path = task_path(step, task.task_id)
                self._send("PATCH", path, {"new_state": "failed"}, permissions.EDIT_TASKS, conflicts=[404, 409])
        self._send("PATCH", run_path(step), {"state": "failed"}, permissions.EDIT_RUNS, conflicts=[404])

    def _send(
        self, method: str, path: str, body: object, needs: Sequence[str], conflicts: Container[int], into: Any = Any
    ) -> Any:
        if self.is_too_late():
            raise StalePlanError
        try:
            return self._hook.request(method, path, json=body, into=into, needs=needs)
        except AirflowApiError as error:
            if error.status in conflicts:
                raise ConflictError(str(error)) from None
            raise

    def is_too_late(self, grace: timedelta = timedelta(0)) -> bool:
        return datetime.now(UTC) > self._deadline + grace

    def refuse_a_late_retry(self) -> None:
        """Time-outs and `Retry-After` can delay a write until long after its source run has changed."""
        if self.is_too_late(grace=_TIME_FOR_RETRIES):
            raise AirflowApiError("given up, because the target has held up this write for minutes")


def run_path(step: Step) -> str:
    return f"{dag_path(step.alias)}/dagRuns/{proxy_run_id(step.alias, step.partition)}"


def task_path(step: Step, task_id: str) -> str:
    return f"{run_path(step)}/taskInstances/{quote(task_id)}"
