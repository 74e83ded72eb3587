"""The jobs that Dagster's code locations define now. Each part is read when it is first needed."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import msgspec

from dagrun_proxy.origins.dagster.api import DagsterApi, Question, Variable
from dagrun_proxy.origins.dagster.followed import Followed
from dagrun_proxy.origins.dagster.runs import AssetKey
from dagrun_proxy.origins.named_dates import UnreadableError
from dagrun_proxy.origins.server import ServerError

_JOBS = """repositoriesOrError {
    ... on RepositoryConnection { nodes { name location { name } jobs { name } } }
    ... on Error { message }
}"""
_SCHEDULES = """repositoriesOrError {
    ... on RepositoryConnection { nodes { name location { name } schedules { pipelineName scheduleState { status } } } }
    ... on Error { message }
}"""
_OPS = "pipelineOrError(params: $job) { ... on Pipeline { solidHandles { handleID } } ... on Error { message } }"
_ASSETS = "assetNodes(pipeline: $job) { assetKey { path } isExecutable }"
_KEYS = """pipelineOrError(params: $job) {
    ... on Pipeline { partitionKeysOrError { partitionKeys } }
    ... on Error { message }
}"""


class Job(NamedTuple):
    location: str
    repository: str
    name: str

    def question(self, field: str) -> Question:
        job = {"repositoryLocationName": self.location, "repositoryName": self.repository, "pipelineName": self.name}
        return Question(field, {"job": Variable("PipelineSelector!", job)})


class Contents(NamedTuple):
    """What a whole run of a job executes. An op inside a graph is named `graph.op`."""

    ops: set[str]
    assets: set[AssetKey]


class _Named(msgspec.Struct):
    name: str


class _ScheduleState(msgspec.Struct):
    status: str


class _Schedule(msgspec.Struct, rename="camel"):
    pipeline_name: str
    schedule_state: _ScheduleState


class _Repository(msgspec.Struct):
    name: str
    location: _Named
    jobs: list[_Named] = []
    schedules: list[_Schedule] = []


class _Repositories(msgspec.Struct):
    nodes: list[_Repository]


class _Handle(msgspec.Struct):
    path: str = msgspec.field(name="handleID")


class _Handles(msgspec.Struct, rename="camel"):
    solid_handles: list[_Handle]


class _Asset(msgspec.Struct, rename="camel"):
    asset_key: AssetKey
    is_executable: bool


class Workspace:
    """One look at the definitions. The contents of the jobs called `names` are read together."""

    def __init__(self, api: DagsterApi, names: Collection[str] = ()) -> None:
        self._api = api
        self._names = names
        self._keys: dict[Job, list[str]] = {}

    def find(self, followed: Followed) -> Job | None:
        """Return the job that is meant, if it is defined. Raise `UnreadableError` if several could be."""
        jobs = [job for job in self._jobs if job.name == followed.job and followed.location in (None, job.location)]
        if len(jobs) > 1:
            places = ", ".join(sorted(f"{job.repository}@{job.location}" for job in jobs))
            raise UnreadableError(
                f"several Dagster jobs are called {followed.job!r}, in {places}. "
                "Name the code location in origin_options.location."
            )
        return jobs[0] if jobs else None

    def require(self, followed: Followed) -> Job:
        if job := self.find(followed):
            return job
        if followed.location:
            known = [f"{job.name}@{job.location}" for job in self._jobs]
            reason = self._api.not_found("job", f"{followed.job}@{followed.location}", known)
        else:
            reason = self._api.not_found("job", followed.job, [job.name for job in self._jobs])
        raise UnreadableError(f"{reason} A code location that fails to load hides its jobs.")

    def contents_of(self, followed: Followed) -> Contents:
        return self._contents[self.require(followed)]

    def keys_of(self, followed: Followed) -> list[str]:
        """Return a job's partition keys in order. Its own code gives them, so a failure here is that job's alone."""
        job = self.require(followed)
        if job not in self._keys:
            try:
                [answer] = self._api.ask([job.question(_KEYS)])
            except ServerError as error:
                raise UnreadableError(f"the partition keys of {job.name!r} cannot be read: {error}") from None
            pipeline = self._api.convert(answer, dict[str, dict[str, list[str]]])
            self._keys[job] = pipeline["partitionKeysOrError"]["partitionKeys"]
        return self._keys[job]

    def is_paused(self, followed: Followed) -> bool:
        """Tell whether a job has schedules, and all of them are stopped."""
        statuses = set()
        for repository in self._schedules:
            if followed.location in (None, repository.location.name):
                own = [each for each in repository.schedules if each.pipeline_name == followed.job]
                statuses |= {schedule.schedule_state.status for schedule in own}
        return statuses == {"STOPPED"}

    @cached_property
    def _jobs(self) -> list[Job]:
        repositories = self._repositories(_JOBS)
        return [Job(each.location.name, each.name, job.name) for each in repositories for job in each.jobs]

    @cached_property
    def _schedules(self) -> list[_Repository]:
        return self._repositories(_SCHEDULES)

    @cached_property
    def _contents(self) -> dict[Job, Contents]:
        jobs = [job for job in self._jobs if job.name in self._names]
        answers = iter(self._api.ask([job.question(field) for job in jobs for field in (_OPS, _ASSETS)]))
        contents = {}
        for job in jobs:
            nodes = {handle.path for handle in self._api.convert(next(answers), _Handles).solid_handles}
            graphs = {node.rpartition(".")[0] for node in nodes}
            assets = self._api.convert(next(answers), list[_Asset])
            contents[job] = Contents(nodes - graphs, {asset.asset_key for asset in assets if asset.is_executable})
        return contents

    def _repositories(self, field: str) -> list[_Repository]:
        [answer] = self._api.ask([Question(field)])
        return self._api.convert(answer, _Repositories).nodes
