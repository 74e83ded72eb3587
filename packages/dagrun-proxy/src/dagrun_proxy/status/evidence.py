"""Rebuild a partition's step from the target's run and the collector's note, so that the command's reasons apply."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from dagrun_proxy.engine.plan.steps import ProxyRun, ProxyState, Step
from dagrun_proxy.engine.plan.table import decide
from dagrun_proxy.engine.target.meaning import may_mirror_a_failure, meaning_of, state_given_task
from dagrun_proxy.engine.target.ownership import Conf, proxy_run_id
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import ExternalRunEvent, RunState, Subscription
from dagrun_proxy.status.cells import Attention, Cell, Status
from dagrun_proxy.status.notes import Waiting
from dagrun_proxy.status.reasons import Circumstances, explain
from dagrun_proxy.status.stored import StoredRun

# The collector's link ends its sentence. Any before it is part of a name that the source chose.
_LINK_IN_NOTE = re.compile(r".*\]\((https?://\S+)\)\.(?!\S)")


class _Conf(Conf):
    source_observed_at: datetime | None = None


@dataclass(frozen=True)
class Evidence:
    """What is stored about one partition.

    Attributes:
        job: The job that the alias follows, if a collector has noted it.
        noted_at: When the collection that left `waiting` began.
    """

    alias: str
    partition: datetime
    job: str | None
    run: StoredRun | None
    waiting: Waiting | None
    noted_at: datetime | None

    def cell(self, circumstances: Circumstances) -> Cell:
        conf = self._conf()
        subscription = Subscription(self.alias, conf.origin_job_id if conf else "")
        proxy = self._proxy(conf, subscription)
        source = self._source(conf)
        # A collector that met no obstacle and left a proxy run in place was told not to withdraw.
        withdraw = circumstances.obstacle is not None
        action = decide(
            source.state if source else None, proxy.state if proxy else None, mirror=False, withdraw=withdraw
        )
        if action.releases:
            circumstances = replace(circumstances, obstacle=_why_undelivered(proxy, conf))
        cell = explain(Step(subscription, self.partition, action, source, proxy), circumstances)
        if cell.is_released and self.run and self.run.task_state != "success":
            reason = f"the task of the run {self.run.run_id} has not succeeded: clear the run"
            return replace(cell, status=Status.STUCK, reason=reason, attention=Attention.NEEDED)
        return cell

    def _conf(self) -> _Conf | None:
        """Return the conf of a run that a collector made for the followed job."""
        if self.run is None or self.run.run_id != proxy_run_id(self.alias, self.partition):
            return None
        try:
            conf = msgspec.json.decode(self.run.conf or "", type=_Conf)
        except msgspec.DecodeError:
            return None
        return conf if self.job in (None, conf.origin_job_id) else None

    def _proxy(self, conf: Conf | None, subscription: Subscription) -> ProxyRun | None:
        if self.run is None:
            return None
        run = Run(dag_id=self.alias, dag_run_id=self.run.run_id, state=self.run.state, logical_date=self.partition)
        proxy = meaning_of(run, conf, subscription)
        if may_mirror_a_failure(run, conf):
            return replace(proxy, state=state_given_task(proxy.state, self.run.task_state))
        if proxy.state is ProxyState.GREEN and (run.state, self.run.task_state) == ("success", "skipped"):
            return replace(proxy, state=ProxyState.TASK_SKIPPED)
        return proxy

    def _source(self, conf: _Conf | None) -> ExternalRunEvent | None:
        """The note and the proxy run's conf each tell of a source run. The later word counts."""
        if self.waiting and not (conf and self._run_is_newer_than_note()):
            return self._event(self.waiting)
        if conf is None or conf.synthetic or self.run is None:
            return None
        state = RunState.FAILED if conf.mirrored_failure else RunState.SUCCESS
        link = _LINK_IN_NOTE.search(self.run.note or "")
        url = link[1] if link else None
        return self._event(Waiting(self.partition, state, conf.source_run_id or "", url, conf.source_observed_at))

    def _run_is_newer_than_note(self) -> bool:
        queued_at = self.run.queued_at if self.run else None
        return bool(queued_at and self.noted_at and queued_at > self.noted_at)

    def _event(self, told: Waiting) -> ExternalRunEvent:
        return ExternalRunEvent(
            origin="",
            subscription_alias=self.alias,
            origin_job_id=self.job or "",
            source_run_id=told.run_id,
            logical_date=self.partition,
            observed_at=told.succeeded_at or self.noted_at or self.partition,
            state=told.state,
            url=told.url,
            doubt=told.doubt,
        )


def _why_undelivered(proxy: ProxyRun | None, conf: Conf | None) -> str:
    if proxy and conf and not conf.mirrored_failure:
        return "the proxy run failed: clear it"
    return "the collector could not deliver it"
