"""Which aliases name a proxy DAG that may be written to."""

from collections.abc import Collection, Container
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.hooks.rows import Dag
from dagrun_proxy.models import Problem, utc

TAG = "dagrun-proxy"
START_DATE_LABEL = " First partition: "
"""Precedes `start_date` in a proxy's description, the only place where a bulk listing of DAGs can show it."""

_DUPLICATE_WARNING = "duplicate dag id"
_WARNINGS_PAGE_SIZE = 100
_CHOOSE_ANOTHER = "Choose another alias, or build the proxy with build_proxy_dags."


class _Warning(msgspec.Struct):
    dag_id: str


class _WarningPage(msgspec.Struct):
    dag_warnings: list[_Warning]
    total_entries: int


@dataclass(frozen=True)
class ProxyDags:
    """The proxies that may be written to, by alias, and why the other aliases that were looked up may not.

    `untagged` are the aliases whose DAG lacks our tag.
    """

    usable: dict[str, Dag] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    untagged: set[str] = field(default_factory=set)

    def __or__(self, other: "ProxyDags") -> "ProxyDags":
        return ProxyDags(self.usable | other.usable, self.problems + other.problems, self.untagged | other.untagged)

    @property
    def refused(self) -> set[str]:
        return {problem.alias for problem in self.problems}

    @property
    def paused(self) -> list[str]:
        return [alias for alias, dag in self.usable.items() if dag.is_paused]

    @property
    def start_dates(self) -> dict[str, datetime]:
        dates = {alias: _start_date_of(dag) for alias, dag in self.usable.items()}
        return {alias: date for alias, date in dates.items() if date}


def find_proxies(hook: AirflowApiHook, aliases: Collection[str], distrusted: Container[str]) -> ProxyDags:
    """Look up these aliases' DAGs. `distrusted` are those that were recently seen without our tag."""
    if hook.api_version != "v2":
        raise AirflowApiError(f"connection {hook.conn_id!r} leads to Airflow 2, and a target must be Airflow 3")
    dags = find_dags(hook, aliases, TAG)
    duplicates = _defined_twice(hook)

    found = ProxyDags()
    for alias in aliases:
        dag = dags.get(alias)
        if dag and not _has_our_tag(dag):
            found.untagged.add(alias)
        if reason := _why_unusable(dag, hook.conn_id, alias in duplicates, alias in distrusted):
            found.problems.append(Problem("target", alias, reason))
        else:
            found.usable[alias] = dags[alias]
    return found


def _why_unusable(dag: Dag | None, conn_id: str, is_duplicate: bool, is_distrusted: bool) -> str | None:
    if dag is None:
        return (
            f"the proxy DAG was not found on connection {conn_id!r}: it is not parsed yet, its file "
            "has an import error, or that user may not read it."
        )
    if not _has_our_tag(dag):
        return f"this DAG lacks the tag {TAG!r}, so it is a real DAG and is left alone. {_CHOOSE_ANOTHER}"
    if is_duplicate:
        return "Airflow warns that two files define this DAG, so a run could start the other one. Choose another alias."
    if is_distrusted:
        return (
            f"within the last hour this DAG lacked the tag {TAG!r}, so another file may define a real DAG with this "
            "id. Choose another alias. If that file is gone, wait, or remove 'untagged' from the alias's mark."
        )
    return None


def _has_our_tag(dag: Dag) -> bool:
    return any(tag.name == TAG for tag in dag.tags or ())


def _defined_twice(hook: AirflowApiHook) -> set[str]:
    dag_ids: list[str] = []
    while True:
        query = {"warning_type": _DUPLICATE_WARNING, "limit": _WARNINGS_PAGE_SIZE, "offset": len(dag_ids)}
        try:
            page: _WarningPage = hook.request("GET", "/dagWarnings", params=query, into=_WarningPage)
        except AirflowApiError as error:
            if error.status in (403, 422):  # the user may not read warnings, or this Airflow has no such one
                return set()
            raise
        dag_ids += [warning.dag_id for warning in page.dag_warnings]
        if not page.dag_warnings or len(dag_ids) >= page.total_entries:
            return set(dag_ids)


def _start_date_of(proxy: Dag) -> datetime | None:
    _, _, text = (proxy.description or "").rpartition(START_DATE_LABEL)
    try:
        return utc(datetime.fromisoformat(text))
    except ValueError:
        return None
