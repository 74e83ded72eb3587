"""Narrow a failing bulk request down to the DAGs at fault.

One row that the server cannot put into JSON, such as a run whose conf is `[1]`, fails every listing that holds it.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from dagrun_proxy.errors import AirflowApiError

# Airflow 2 sends a NaN as it is, under status 200, and reports some rows that it cannot encode as a bad request.
_BAD_ROW_STATUSES = (200, 400, 500)
_NO_SUCH_DAG = "dagrun-proxy.no-such-dag"


@dataclass(frozen=True)
class Faults:
    """The DAGs that listings could not read. Listings that share it leave these out, and go on with the rest.

    Attributes:
        followed: The DAGs that matter, for a listing that cannot be filtered by DAG.
        reasons: The failure of each DAG at fault. Some of its rows may have been listed before it failed.
    """

    followed: Collection[str] = ()
    reasons: dict[str, str] = field(default_factory=dict)

    def add(self, dag_id: str, error: AirflowApiError) -> None:
        self.reasons[dag_id] = f"the runs of DAG {dag_id!r} cannot be listed: {error}"
        if may_be_a_bad_row(error):
            self.reasons[dag_id] += ". Look for a run whose conf is not a JSON object, or holds a NaN"


def may_be_a_bad_row(error: AirflowApiError) -> bool:
    return error.status in _BAD_ROW_STATUSES


def find_faulty_dags(
    dag_ids: Collection[str], error: AirflowApiError, attempt: Callable[[list[str]], object]
) -> dict[str, AirflowApiError]:
    """Return the DAGs to blame for a request that failed with `error`, or raise it if the server is to blame.

    `attempt` repeats the request for some DAG ids, without retries. It is first given one that does not exist.
    """
    if not may_be_a_bad_row(error) or _failure_of(attempt, [_NO_SUCH_DAG]):
        raise error
    return _bisect(sorted(dag_ids), error, attempt)


def _bisect(
    dag_ids: list[str], error: AirflowApiError, attempt: Callable[[list[str]], object]
) -> dict[str, AirflowApiError]:
    if len(dag_ids) == 1:
        return {dag_ids[0]: error}
    middle = len(dag_ids) // 2
    faulty: dict[str, AirflowApiError] = {}
    for half in (dag_ids[:middle], dag_ids[middle:]):
        if failure := _failure_of(attempt, half):
            faulty |= _bisect(half, failure, attempt)
    return faulty


def _failure_of(attempt: Callable[[list[str]], object], dag_ids: list[str]) -> AirflowApiError | None:
    try:
        attempt(dag_ids)
    except AirflowApiError as error:
        if not may_be_a_bad_row(error):
            raise
        return error
    return None
