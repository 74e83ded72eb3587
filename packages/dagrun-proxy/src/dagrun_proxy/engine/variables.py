"""The Airflow Variables in which a collector task keeps what it must remember."""

import hashlib
from dataclasses import dataclass

from airflow.sdk import Variable

from dagrun_proxy.errors import AirflowException

NOTES_PREFIX = "dagrun_notes_"


@dataclass(frozen=True)
class CollectorTask:
    """A task, or one index of a mapped task.

    Its Variables are keyed by a digest. Airflow would hide one as a secret if a word such as "proxy" were in its key.
    """

    dag_id: str
    task_id: str
    map_index: int | None = None

    @property
    def is_mapped(self) -> bool:
        return self.map_index not in (None, -1)

    @property
    def name(self) -> str:
        name = f"{self.dag_id}:{self.task_id}"
        return f"{name}:{self.map_index}" if self.is_mapped else name

    @property
    def marks_key(self) -> str:
        return f"dagrun_marks_{self._digest}"

    @property
    def notes_key(self) -> str:
        return NOTES_PREFIX + self._digest

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.name.encode()).hexdigest()[:16]


def read_variable(key: str) -> str | None:
    """Return a Variable's value, or `None` if it does not exist. Raise if that cannot be told."""
    value: str | None = Variable.get(key, default=None)
    if value is not None:
        return value
    return _ask_supervisor(key)


def write_variable(key: str, value: str, description: str) -> None:
    Variable.set(key, value, description)


def _ask_supervisor(key: str) -> str | None:
    """`Variable.get` reports a failed lookup as a missing Variable. The task's supervisor gives the real error."""
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time.comms import ErrorResponse, GetVariable, VariableResult
    from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

    try:
        answer = SUPERVISOR_COMMS.send(GetVariable(key=key))
    except AirflowRuntimeError as error:
        answer = error.error
    if isinstance(answer, VariableResult):
        return answer.value
    if isinstance(answer, ErrorResponse) and answer.error == ErrorType.VARIABLE_NOT_FOUND:
        return None
    raise AirflowException(f"the Variable {key!r} cannot be read just now: {answer}")
