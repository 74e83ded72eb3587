"""The fields that we read from Airflow's answers, in both API versions."""

from datetime import datetime

import msgspec

from dagrun_proxy.models import BEGINNING_OF_TIME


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
    has_import_errors: bool | None = None
    fileloc: str | None = None
    relative_fileloc: str | None = None
    timetable_partitioned: bool = False


class BareRun(msgspec.Struct):
    dag_id: str
    dag_run_id: str
    state: str
    logical_date: datetime | None
    end_date: datetime | None = None
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    run_type: str = ""
    run_after: datetime | None = None
    partition_key: str | None = None
    partition_date: datetime | None = None

    @property
    def listed_at(self) -> datetime:
        """The moment by which a listing on `run_after` finds this run."""
        return self.run_after or self.logical_date or BEGINNING_OF_TIME


class Run(BareRun):
    # Left undecoded, since it may be large. It keeps the bytes of its whole page in memory.
    conf: msgspec.Raw = msgspec.Raw(b"null")


class LoopIteration(msgspec.Struct):
    loop_id: str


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
    run_after: datetime | None = None
    operator: str | None = None
    loop_iteration: LoopIteration | None = None

    def __post_init__(self) -> None:
        self.logical_date = self.logical_date or self.execution_date

    @property
    def listed_at(self) -> datetime:
        """The moment by which a listing on `run_after` finds this instance, and its run."""
        return self.run_after or self.logical_date or BEGINNING_OF_TIME


class DagPage(msgspec.Struct):
    rows: list[Dag] = msgspec.field(name="dags")
    total_entries: int


class BareRunPage(msgspec.Struct):
    rows: list[BareRun] = msgspec.field(name="dag_runs")
    total_entries: int


class RunPage(msgspec.Struct):
    rows: list[Run] = msgspec.field(name="dag_runs")
    total_entries: int


class TaskInstancePage(msgspec.Struct):
    rows: list[TaskInstance] = msgspec.field(name="task_instances")
    total_entries: int


class Task(msgspec.Struct):
    task_id: str
    operator_name: str | None = None


class TaskPage(msgspec.Struct):
    tasks: list[Task]


class BrokenFile(msgspec.Struct):
    filename: str | None = None
    stack_trace: str = ""


class BrokenFilePage(msgspec.Struct):
    rows: list[BrokenFile] = msgspec.field(name="import_errors")


class Login(msgspec.Struct):
    access_token: str


class Version(msgspec.Struct):
    version: str
