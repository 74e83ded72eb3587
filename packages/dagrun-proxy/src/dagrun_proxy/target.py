"""Read and change the proxy runs in the target cluster."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from dagrun_proxy.config import Settings
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import READ_TASKS, AirflowApiHook, dag_path
from dagrun_proxy.hooks.rows import Dag, Run, TaskInstancePage
from dagrun_proxy.models import ExternalRunEvent, Span, Subscription, utc
from dagrun_proxy.paging import Spans, points
from dagrun_proxy.plan import Action, ProxyRun, ProxyState, Step

TAG = "dagrun-proxy"
START_DATE_LABEL = " First partition: "
"""Precedes `start_date` in a proxy's description, the only place where a bulk listing of DAGs can show it."""

_RUN_ID_PREFIX = "dagrun_proxy__"
_NEVER = datetime(2999, 1, 1, tzinfo=UTC)
_EDIT_DAGS = "can edit on DAGs"
_EDIT_RUNS = (_EDIT_DAGS, "can edit on DAG Runs")


class ConflictError(Exception):
    """The target no longer is as the plan assumed, or cannot be changed just now."""


class StalePlanError(Exception):
    """The source was read too long ago for this write to be safe."""


def proxy_run_id(alias: str, partition: datetime) -> str:
    digest = hashlib.sha256(f"{alias}:{utc(partition).isoformat()}".encode()).hexdigest()
    return _RUN_ID_PREFIX + digest[:32]


def start_date_of(proxy: Dag) -> datetime | None:
    with suppress(ValueError):
        return utc(datetime.fromisoformat((proxy.description or "").rpartition(START_DATE_LABEL)[2]))
    return None


class _Conf(msgspec.Struct):
    """The part of a proxy run's conf that is read back."""

    origin: str
    origin_job_id: str
    source_conn_id: str | None = None
    source_logical_date: datetime | None = None
    synthetic: bool = False
    mirrored_failure: bool = False


class Target:
    """The cluster that holds the proxies. It takes no write after `writable_until`."""

    def __init__(self, settings: Settings, hook: AirflowApiHook) -> None:
        self.hook = hook
        self.writable_until = _NEVER
        self._settings = settings
        self._subscriptions = {subscription.alias: subscription for subscription in settings.subscriptions}

    def proxies(self, aliases: Collection[str]) -> dict[str, Dag | str]:
        """Return each alias's proxy DAG, or the reason why it cannot be written to."""
        conn_id = self.hook.conn_id
        if self.hook.api_version != "v2":
            raise AirflowApiError(f"connection {conn_id!r} leads to Airflow 2, and a target must be Airflow 3")
        dags, found = self.hook.find_dags(aliases, TAG), dict[str, Dag | str]()
        for alias in aliases:
            if (dag := dags.get(alias)) is None:
                found[alias] = (
                    f"the proxy DAG was not found on connection {conn_id!r}: it is not parsed yet, its file "
                    "has an import error, or that user may not read it."
                )
            elif TAG not in (tag.name for tag in dag.tags or ()):
                found[alias] = (
                    f"this DAG lacks the tag {TAG!r}, so it is a real DAG and is left alone. Choose another "
                    "alias, or build the proxy with build_proxy_dags."
                )
            else:
                found[alias] = dag
        return found

    def read(self, wanted: Mapping[str, Collection[Span]]) -> dict[str, dict[datetime, ProxyRun]]:
        """Return each alias's runs within its spans, by logical date."""
        within = {alias: Spans(spans) for alias, spans in wanted.items() if spans}
        every_span = (span for spans in wanted.values() for span in spans)
        found: dict[str, dict[datetime, ProxyRun]] = defaultdict(dict)
        mirrors = []
        for run in self.hook.runs("logical_date", dag_ids=within).read(every_span, self._settings.page_size):
            if run.logical_date and run.logical_date in within[run.dag_id]:
                proxy, is_mirror = self._classify(run, run.logical_date)
                found[run.dag_id][utc(run.logical_date)] = proxy
                if is_mirror:
                    mirrors.append((run.dag_id, utc(run.logical_date)))
        for alias, partition in self._released_by_hand(mirrors):
            found[alias][partition] = replace(found[alias][partition], state=ProxyState.FOREIGN)
        return found

    def apply(self, step: Step) -> None:
        """Carry out one step. Wherever this is cut short, the next plan completes it."""
        run_id = proxy_run_id(step.subscription.alias, step.partition)
        runs = f"{dag_path(step.subscription.alias)}/dagRuns"
        resumes = step.action is Action.MIRROR and step.proxy and step.proxy.state is ProxyState.HALF_MIRRORED
        if step.proxy and not resumes:
            self._delete(f"{runs}/{run_id}")
        if step.run and step.action is not Action.WITHDRAW and not resumes:
            self._create(runs, {"dag_run_id": run_id, **self._new_run(step, step.run)})
        if step.action is Action.MIRROR:
            self._fail(f"{runs}/{run_id}")

    def _classify(self, run: Run, partition: datetime) -> tuple[ProxyRun, bool]:
        conf = self._own_conf(self._subscriptions[run.dag_id], run, partition)
        failed = run.state == "failed"
        if conf is None:
            state = ProxyState.FOREIGN_FAILED if failed else ProxyState.FOREIGN
            # Another source's mirrored failure may have been released by hand too.
            return ProxyRun(run.dag_run_id, state, run.state), failed and run.dag_run_id.startswith(_RUN_ID_PREFIX)
        if not conf.mirrored_failure:
            state = ProxyState.FAILED if failed else ProxyState.GREEN
        elif run.state == "success":
            state = ProxyState.FOREIGN  # only a person makes a mirrored failure succeed
        else:
            state = ProxyState.FAILED if failed else ProxyState.HALF_MIRRORED
        start, end = run.data_interval_start, run.data_interval_end
        interval = (start, end) if start and end else None
        proxy = ProxyRun(run.dag_run_id, state, run.state, conf.synthetic, conf.source_logical_date, interval)
        return proxy, conf.mirrored_failure

    def _own_conf(self, subscription: Subscription, run: Run, partition: datetime) -> _Conf | None:
        """Return the conf of a run that this collector's source made."""
        if run.dag_run_id != proxy_run_id(subscription.alias, partition):
            return None
        try:
            conf = msgspec.json.decode(run.conf, type=_Conf)
        except msgspec.ValidationError:
            return None
        if conf.source_conn_id:
            same_source = conf.source_conn_id == self._settings.conn_id
        else:
            same_source = conf.origin == self._settings.origin
        return conf if same_source and conf.origin_job_id == subscription.origin_job_id else None

    def _released_by_hand(self, mirrors: Collection[tuple[str, datetime]]) -> Iterable[tuple[str, datetime]]:
        listing = self.hook.task_instances("logical_date", dag_ids={alias for alias, _ in mirrors}, state=["success"])
        green = listing.read(points(date for _, date in mirrors), self._settings.page_size)
        return {(task.dag_id, utc(task.logical_date)) for task in green if task.logical_date}.intersection(mirrors)

    def _new_run(self, step: Step, run: ExternalRunEvent) -> dict[str, Any]:
        synthetic, mirrored = step.action is Action.SYNTHESISE, step.action is Action.MIRROR
        start, end = (step.interval or (None, None)) if synthetic else (run.data_interval_start, run.data_interval_end)
        source = f"[{run.source_run_id}]({run.url})" if run.url else f"`{run.source_run_id}`"
        if synthetic:
            note = f"Synthetic: `{run.origin_job_id}` has no run for this date. Its next success is {source}."
        else:
            note = f"`{run.origin_job_id}` {'failed' if mirrored else 'succeeded'} at the source: {source}."
        body = {
            "logical_date": _iso(step.partition),
            "note": note[:1000],
            "conf": {
                "origin": self._settings.origin,
                "alias": step.subscription.alias,
                "origin_job_id": run.origin_job_id,
                "source_conn_id": self._settings.conn_id,
                "source_run_id": run.source_run_id,
                "source_logical_date": _iso(run.logical_date),
                "source_observed_at": _iso(run.observed_at),
                "source_data_interval_start": _iso(run.data_interval_start),
                "source_data_interval_end": _iso(run.data_interval_end),
                "subscription_metadata": dict(step.subscription.metadata),
                "event_metadata": dict(run.metadata),
                "synthetic": synthetic,
                "synthesis_baseline": _iso(step.gap.baseline) if step.gap and synthetic else None,
                "mirrored_failure": mirrored,
            },
        }
        if start and end and start <= end:
            body |= {"data_interval_start": _iso(start), "data_interval_end": _iso(end)}
        if mirrored:
            body["run_after"] = _iso(_NEVER)  # so the scheduler cannot turn it green before it is failed
        elif step.partition > datetime.now(UTC):
            body["run_after"] = _iso(step.partition)  # or it would start, stall and hold a slot
        return body

    def _create(self, runs: str, body: Mapping[str, Any]) -> None:
        self._write("POST", runs, body, (_EDIT_DAGS, "can create on DAG Runs"), conflicts=[409])

    def _delete(self, run: str) -> None:
        try:
            self._write("DELETE", run, None, (_EDIT_DAGS, "can delete on DAG Runs"), conflicts=[409])
        except AirflowApiError as error:
            if error.status != 404:
                raise

    def _fail(self, run: str) -> None:
        tasks = f"{run}/taskInstances"
        page = self._write("GET", tasks, None, READ_TASKS, conflicts=[404], into=TaskInstancePage)
        # The task goes first: failing the run would mark it skipped, which stops no sensor.
        for task in page.rows:
            if task.state != "failed":
                path, needs = f"{tasks}/{quote(task.task_id)}", (*_EDIT_RUNS, "can edit on Task Instances")
                self._write("PATCH", path, {"new_state": "failed"}, needs, conflicts=[404, 409])
        self._write("PATCH", run, {"state": "failed"}, _EDIT_RUNS, conflicts=[404])

    def _write(
        self, method: str, path: str, body: object, needs: tuple[str, ...], conflicts: list[int], into: Any = Any
    ) -> Any:
        if datetime.now(UTC) > self.writable_until:
            raise StalePlanError
        try:
            return self.hook.request(method, path, json=body, into=into, needs=needs)
        except AirflowApiError as error:
            if error.status in conflicts:
                raise ConflictError(str(error)) from None
            raise


def _iso(moment: datetime | None) -> str | None:
    return utc(moment).isoformat() if moment else None
