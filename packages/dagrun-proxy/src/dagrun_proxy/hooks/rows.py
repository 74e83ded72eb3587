"""The fields that we read from Airflow's answers, in both API versions."""

from datetime import datetime

import msgspec


class Tag(msgspec.Struct):
    name: str


class Dag(msgspec.Struct):
    dag_id: str
    is_paused: bool | None = None
    is_stale: bool = False
    is_active: bool | None = True
    description: str | None = None
    last_parsed_time: str | None = None
    tags: list[Tag] | None = None


class Run(msgspec.Struct):
    dag_id: str
    dag_run_id: str
    state: str
    logical_date: datetime | None
    end_date: datetime | None = None
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    run_type: str = ""
    # Left undecoded: a source's conf may be large, and is never needed.
    conf: msgspec.Raw = msgspec.Raw(b"null")


class TaskInstance(msgspec.Struct):
    dag_id: str
    dag_run_id: str
    task_id: str
    state: str | None
    map_index: int = -1
    end_date: datetime | None = None
    logical_date: datetime | None = None
    execution_date: datetime | None = None
    id: str | None = None

    def __post_init__(self) -> None:
        self.logical_date = self.logical_date or self.execution_date


class DagPage(msgspec.Struct):
    rows: list[Dag] = msgspec.field(name="dags")
    total_entries: int


class RunPage(msgspec.Struct):
    rows: list[Run] = msgspec.field(name="dag_runs")
    total_entries: int


class TaskInstancePage(msgspec.Struct):
    rows: list[TaskInstance] = msgspec.field(name="task_instances")
    total_entries: int


class Task(msgspec.Struct):
    task_id: str


class TaskPage(msgspec.Struct):
    tasks: list[Task]


class Login(msgspec.Struct):
    access_token: str


class Version(msgspec.Struct):
    version: str
