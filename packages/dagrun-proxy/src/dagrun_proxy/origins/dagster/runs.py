"""A Dagster run, as the API gives it."""

from datetime import UTC, datetime

import msgspec

from dagrun_proxy.models import RunState

FIELDS = """
    runId jobName status creationTime endTime updateTime parentRunId rootRunId tags { key value }
    repositoryOrigin { repositoryLocationName }
    stepKeysToExecute resolvedOpSelection assetSelection { path } assetCheckSelection { name }
"""
UNFINISHED = ["QUEUED", "NOT_STARTED", "MANAGED", "STARTING", "STARTED", "CANCELING"]
_RUN_TYPE_OF_TAG = {
    "dagster/backfill": "backfill",
    "dagster/schedule_name": "scheduled",
    "dagster/sensor_name": "asset_triggered",
}


class AssetKey(msgspec.Struct, frozen=True):
    path: tuple[str, ...]


class _Tag(msgspec.Struct):
    key: str
    value: str


class _Repository(msgspec.Struct, rename="camel"):
    repository_location_name: str


class Run(msgspec.Struct, rename="camel"):
    run_id: str
    job_name: str
    status: str
    creation_time: float
    end_time: float | None
    update_time: float
    parent_run_id: str | None
    root_run_id: str | None
    tags: list[_Tag]
    repository_origin: _Repository | None
    step_keys_to_execute: list[str] | None
    resolved_op_selection: list[str] | None
    asset_selection: list[AssetKey] | None
    asset_check_selection: list[object] | None

    def tag(self, key: str) -> str | None:
        return next((tag.value for tag in self.tags if tag.key == key), None)

    @property
    def location(self) -> str | None:
        return self.repository_origin.repository_location_name if self.repository_origin else None

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self.creation_time, UTC)

    @property
    def updated_at(self) -> datetime:
        return datetime.fromtimestamp(self.update_time, UTC)

    @property
    def ended_at(self) -> datetime:
        """The completion time, or the last change of a run that has none."""
        return datetime.fromtimestamp(self.end_time or self.update_time, UTC)

    @property
    def state(self) -> RunState:
        if self.status == "SUCCESS":
            return RunState.SUCCESS
        awaits_retry = self.tag("dagster/will_retry") == "true" and not self.tag("dagster/auto_retry_run_id")
        if self.status in ("FAILURE", "CANCELED") and not awaits_retry:
            return RunState.FAILED
        return RunState.UNFINISHED

    @property
    def run_type(self) -> str:
        return next((kind for key, kind in _RUN_TYPE_OF_TAG.items() if self.tag(key)), "manual")

    @property
    def resumed_run_id(self) -> str | None:
        """The run whose remaining work this one does, if it is a re-execution from failure."""
        if self.tag("dagster/step_selection"):
            return None
        # This tag is handed down to later re-executions, even to one of a few chosen steps.
        resumes_assets = self.tag("dagster/is_asset_resume_retry") == "true" and self.step_keys_to_execute is None
        if resumes_assets or self.tag("dagster/is_resume_retry") == "true":
            return self.parent_run_id
        return None

    @property
    def selects_assets(self) -> bool:
        return self.asset_selection is not None or bool(self.asset_check_selection)

    @property
    def selected_ops(self) -> list[str] | None:
        """The ops that the run was limited to. The UI names them even when it launches them all."""
        if self.step_keys_to_execute is None:
            return self.resolved_op_selection
        # An op that is mapped over a dynamic output is planned as one step, `op[?]`.
        return [key.removesuffix("[?]") for key in self.step_keys_to_execute]
