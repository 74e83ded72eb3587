"""Read the proxy DAGs' runs in bulk, and say what each one means."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from dagrun_proxy.engine.plan.steps import ProxyRun, ProxyState
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.target.ownership import RUN_ID_PREFIX, Conf, conf_if_ours
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_runs, list_task_instances
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.hooks.spans import Spans, points
from dagrun_proxy.models import Span, utc

RunsByAlias = dict[str, dict[datetime, ProxyRun]]
_Key = tuple[str, datetime]


class RunReader:
    def __init__(self, settings: Settings, hook: AirflowApiHook) -> None:
        self._settings = settings
        self._hook = hook

    def read(self, wanted: Mapping[str, Collection[Span]]) -> RunsByAlias:
        """Return each alias's runs within its spans, by logical date."""
        found: RunsByAlias = {alias: {} for alias in wanted}
        mirrored = set()
        for partition, run in self._list(wanted):
            conf = conf_if_ours(run, partition, self._settings)
            found[run.dag_id][partition] = _our_run(run, conf) if conf else _foreign_run(run)
            if _may_mirror_a_failure(run, conf):
                mirrored.add((run.dag_id, partition))

        for alias, partition in self._released_by_hand(mirrored):
            found[alias][partition] = replace(found[alias][partition], state=ProxyState.FOREIGN)
        return found

    def _list(self, wanted: Mapping[str, Collection[Span]]) -> list[tuple[datetime, Run]]:
        spans_of = {alias: Spans(spans) for alias, spans in wanted.items() if spans}
        every_span = [span for spans in wanted.values() for span in spans]
        listing = list_runs(self._hook, "logical_date", dag_ids=set(spans_of))
        found = []
        for run in listing.read(every_span, self._settings.page_size):
            if run.logical_date and run.logical_date in spans_of[run.dag_id]:
                found.append((utc(run.logical_date), run))
        return found

    def _released_by_hand(self, mirrored: set[_Key]) -> set[_Key]:
        """Return the mirrored failures whose task a person has marked successful. Their runs stay failed."""
        aliases = {alias for alias, _ in mirrored}
        dates = [date for _, date in mirrored]
        listing = list_task_instances(self._hook, "logical_date", dag_ids=aliases, state=["success"])
        tasks = listing.read(points(dates), self._settings.page_size)
        return mirrored & {(task.dag_id, utc(task.logical_date)) for task in tasks if task.logical_date}


def _our_run(run: Run, conf: Conf) -> ProxyRun:
    interval = None
    if run.data_interval_start and run.data_interval_end:
        interval = (run.data_interval_start, run.data_interval_end)
    state = _state_of_ours(run.state, conf)
    return ProxyRun(run.dag_run_id, state, run.state, conf.synthetic, conf.source_logical_date, interval)


def _state_of_ours(run_state: str, conf: Conf) -> ProxyState:
    if run_state == "failed":
        return ProxyState.FAILED
    if not conf.mirrored_failure:
        return ProxyState.GREEN
    if run_state == "success":
        return ProxyState.FOREIGN  # only a person makes a mirrored failure succeed
    return ProxyState.HALF_MIRRORED


def _foreign_run(run: Run) -> ProxyRun:
    state = ProxyState.FOREIGN_FAILED if run.state == "failed" else ProxyState.FOREIGN
    return ProxyRun(run.dag_run_id, state, run.state)


def _may_mirror_a_failure(run: Run, conf: Conf | None) -> bool:
    if conf:
        return conf.mirrored_failure
    # Another collector's mirrored failure can be released by hand too.
    return run.state == "failed" and run.dag_run_id.startswith(RUN_ID_PREFIX)
