"""Find DAGs and their tasks by id, in few requests."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.hooks.paging import check_size
from dagrun_proxy.hooks.permissions import READ_DAGS, READ_TASKS
from dagrun_proxy.hooks.rows import BrokenFilePage, Dag, DagPage, Task, TaskPage

_PAGE_SIZE = 100  # the most that Airflow gives by default


class _Scan(NamedTuple):
    found: dict[str, Dag]
    saw_everything: bool


def find_dags(
    hook: AirflowApiHook, dag_ids: Collection[str], tag: str | None = None, *, inactive: bool = False
) -> dict[str, Dag]:
    """Return those of `dag_ids` that exist and may be read. `tag` says where to look first.

    A DAG whose file is gone or broken is returned only with `inactive`.
    """
    wanted = set(dag_ids)
    filters = {}
    if inactive:
        filters["only_active" if hook.api_version == "v1" else "exclude_stale"] = "false"
    found: dict[str, Dag] = {}
    if tag:
        found |= _scan(hook, wanted, filters | {"tags": tag}).found
    scan = _scan(hook, wanted - found.keys(), filters)
    found |= scan.found
    if scan.saw_everything:
        return found

    for dag_id in sorted(wanted - found.keys()):
        if dag := find_dag(hook, dag_id, inactive=inactive):
            found[dag_id] = dag
    return found


def import_errors(hook: AirflowApiHook) -> dict[str | None, str]:
    """Return the last line of each broken file's error, by file name. Empty if this user may not read them."""
    try:
        page: BrokenFilePage = hook.request("GET", "/importErrors", params={"limit": _PAGE_SIZE}, into=BrokenFilePage)
    except AirflowApiError:
        return {}
    last_lines = {file.filename: file.stack_trace.strip().rpartition("\n")[2] for file in page.rows}
    return {name: hook.get_conn().message_in({"detail": line}) or "" for name, line in last_lines.items()}


def tasks_of(hook: AirflowApiHook, dag_id: str) -> list[Task]:
    page: TaskPage = hook.request("GET", f"{dag_path(dag_id)}/tasks", into=TaskPage, needs=READ_TASKS)
    return page.tasks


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


def find_dag(hook: AirflowApiHook, dag_id: str, *, inactive: bool = False) -> Dag | None:
    try:
        dag: Dag = hook.request("GET", dag_path(dag_id), into=Dag)
    except AirflowApiError as error:
        if error.status in (403, 404):
            return None
        raise
    is_active = dag.is_active and not dag.is_stale
    return dag if is_active or inactive else None
