"""Read both sides, and give the status of each of a collector's partitions."""

from dataclasses import dataclass
from datetime import datetime

from dagrun_proxy.engine.collection import preview
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.sides import connect
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, Problem
from dagrun_proxy.status.cells import Cell
from dagrun_proxy.status.reasons import explain


@dataclass(frozen=True)
class Survey:
    cells: list[Cell]
    problems: list[Problem]


def survey(settings: Settings, collector_dag_id: str, since: datetime) -> Survey:
    """Cover the partitions that are dated, or that changed upstream, from `since` on."""
    windows = dict.fromkeys(settings.by_alias, ObservationWindow(since, None))
    with connect(settings) as sides:
        report = preview(sides, windows, survey=(since, END_OF_TIME))
        collector_is_paused = bool(report.steps) and _is_paused(sides.hook, collector_dag_id)

    paused = report.proxies.paused
    problems = list(report.problems)
    for alias in paused:
        problems.append(Problem("target", alias, "the proxy DAG is paused, so its runs release nobody."))
    if collector_is_paused:
        problems.append(Problem("target", collector_dag_id, "the collector DAG is paused."))

    unread = report.reading.failed_aliases
    cells = []
    for step in report.steps:
        # Where the source could not be read, "there is no upstream run" would be a guess.
        if step.run or step.alias not in unread:
            cells.append(explain(step, paused=step.alias in paused))
    return Survey(cells, problems)


def _is_paused(hook: AirflowApiHook, dag_id: str) -> bool:
    try:
        dag = find_dags(hook, [dag_id]).get(dag_id)
    except AirflowApiError:
        return False  # a target that is down has been reported already
    return dag is not None and bool(dag.is_paused)  # a collector need not live in its target
