"""Find DAGs and their tasks by id, in few requests."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.hooks.paging import check_size
from dagrun_proxy.hooks.permissions import READ_DAGS, READ_TASKS
from dagrun_proxy.hooks.rows import Dag, DagPage, TaskPage

_PAGE_SIZE = 100  # the most that Airflow gives by default


class _Scan(NamedTuple):
    found: dict[str, Dag]
    saw_everything: bool


def find_dags(hook: AirflowApiHook, dag_ids: Collection[str], tag: str | None = None) -> dict[str, Dag]:
    """Return those of `dag_ids` that exist, are active and may be read. `tag` says where to look first."""
    wanted = set(dag_ids)
    found: dict[str, Dag] = {}
    if tag:
        found |= _scan(hook, wanted, {"tags": tag}).found
    scan = _scan(hook, wanted - found.keys(), {})
    found |= scan.found
    if scan.saw_everything:
        return found

    for dag_id in sorted(wanted - found.keys()):
        if dag := find_dag(hook, dag_id):
            found[dag_id] = dag
    return found


def task_ids_of(hook: AirflowApiHook, dag_id: str) -> list[str]:
    page: TaskPage = hook.request("GET", f"{dag_path(dag_id)}/tasks", into=TaskPage, needs=READ_TASKS)
    return [task.task_id for task in page.tasks]


def _scan(hook: AirflowApiHook, wanted: set[str], filters: Mapping[str, str]) -> _Scan:
    """Page through the DAGs until all are found, the list ends, or asking for the rest by name is cheaper."""
    found: dict[str, Dag] = {}
    seen: set[str] = set()
    totals: set[int] = set()
    while len(found) < len(wanted):
        query = {**filters, "order_by": "dag_id", "limit": _PAGE_SIZE, "offset": len(seen)}
        page: DagPage = hook.request("GET", "/dags", params=query, into=DagPage, needs=READ_DAGS)
        listed = {dag.dag_id: dag for dag in page.rows if dag.dag_id not in seen}
        for dag_id in wanted & listed.keys():
            found[dag_id] = listed[dag_id]
        seen.update(listed)
        totals.add(page.total_entries)
        check_size(len(seen))

        unlisted = page.total_entries - len(seen)
        missing = len(wanted) - len(found)
        needs_more_pages_than_names = unlisted > missing * len(listed)
        if unlisted <= 0 or needs_more_pages_than_names:
            break
    # If DAGs came or went meanwhile, the offsets may have skipped one.
    return _Scan(found, saw_everything=totals == {len(seen)})


def find_dag(hook: AirflowApiHook, dag_id: str) -> Dag | None:
    try:
        dag: Dag = hook.request("GET", dag_path(dag_id), into=Dag)
    except AirflowApiError as error:
        if error.status in (403, 404):
            return None
        raise
    if dag.is_stale or not dag.is_active:
        return None
    return dag
