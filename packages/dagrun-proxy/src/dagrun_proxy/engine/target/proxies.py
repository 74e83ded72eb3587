"""Which aliases name a proxy DAG that may be written to."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.hooks.rows import Dag
from dagrun_proxy.models import Problem, utc

TAG = "dagrun-proxy"
START_DATE_LABEL = " First partition: "
"""Precedes `start_date` in a proxy's description, the only place where a bulk listing of DAGs can show it."""


@dataclass(frozen=True)
class ProxyDags:
    """The proxies that may be written to, by alias, and why the other aliases may not."""

    usable: dict[str, Dag] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    @property
    def paused(self) -> list[str]:
        return [alias for alias, dag in self.usable.items() if dag.is_paused]

    @property
    def start_dates(self) -> dict[str, datetime]:
        dates = {alias: _start_date_of(dag) for alias, dag in self.usable.items()}
        return {alias: date for alias, date in dates.items() if date}


def find_proxies(hook: AirflowApiHook, aliases: Collection[str]) -> ProxyDags:
    if hook.api_version != "v2":
        raise AirflowApiError(f"connection {hook.conn_id!r} leads to Airflow 2, and a target must be Airflow 3")
    dags = find_dags(hook, aliases, TAG)
    usable = {}
    problems = []
    for alias in aliases:
        if reason := _why_unusable(dags.get(alias), hook.conn_id):
            problems.append(Problem("target", alias, reason))
        else:
            usable[alias] = dags[alias]
    return ProxyDags(usable, problems)


def _why_unusable(dag: Dag | None, conn_id: str) -> str | None:
    if dag is None:
        return (
            f"the proxy DAG was not found on connection {conn_id!r}: it is not parsed yet, its file "
            "has an import error, or that user may not read it."
        )
    if TAG not in [tag.name for tag in dag.tags or ()]:
        return (
            f"this DAG lacks the tag {TAG!r}, so it is a real DAG and is left alone. Choose another "
            "alias, or build the proxy with build_proxy_dags."
        )
    return None


def _start_date_of(proxy: Dag) -> datetime | None:
    _, _, text = (proxy.description or "").rpartition(START_DATE_LABEL)
    try:
        return utc(datetime.fromisoformat(text))
    except ValueError:
        return None
