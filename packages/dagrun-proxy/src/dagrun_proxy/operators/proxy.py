"""The collector task."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow.sdk import BaseOperator

from dagrun_proxy import _values as values
from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import collect
from dagrun_proxy.engine.mark_store import MarkStore
from dagrun_proxy.engine.settings import DEFAULT_PAGE_SIZE, Settings
from dagrun_proxy.engine.sides import Sides, connect
from dagrun_proxy.engine.subscriptions import SubscriptionLike, parse_subscriptions
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.watch import Glance
from dagrun_proxy.engine.window import Coverage
from dagrun_proxy.errors import CollectionError, FinalCollectionError, TaskDeferralError, TaskDeferralTimeout
from dagrun_proxy.operators.run_info import Kind, RunInfo, last_success, read_run_info
from dagrun_proxy.operators.shift import Shift, log_report
from dagrun_proxy.operators.tally import Tally
from dagrun_proxy.operators.watching import TIMEOUT_MARGIN, deferral_end, watch_end
from dagrun_proxy.origins.registry import origin_class, parse_origin
from dagrun_proxy.triggers.source import SourceChangedTrigger

log = logging.getLogger(__name__)


class DAGRunProxyOperator(BaseOperator):
    """Read a source's run history in bulk, and keep one proxy DAG run for each successful partition.

    It delivers all that it can, then fails once if problems remain. It returns the counts `observed`,
    `unique`, `created`, `already_exists`, `synthetic_created`, `replaced`, `withdrawn`, `mirrored`,
    `repaired`, `skipped` and `resynced`.

    Args:
        conn_id: The source's connection.
        target_conn_id: An HTTP connection to the API of the cluster that holds the proxies.
        origin: `airflow`, `dagster`, `prefect`, `sqlalchemy`, `awesome_execution`, the name of an installed
            plugin, an origin's class, or its import path.
        subscriptions: Job ids, or mappings with the fields of `Subscription`.
        lookback_seconds: How much further back each collection reads, for a source that records runs late.
        page_size: Rows asked for in one request.
        bounded_by_data_interval_end: `False` leaves the window open-ended, for a one-time history load.
        withdraw: `False` keeps a proxy run even when its source is cleared or failed later.
        resync_days: How many days before now are compared hourly, to repair what was missed. 0 turns that off.
        watch: Until the next run is due, defer to a trigger that resumes this task when something is new.
        watch_seconds: How often that trigger asks the source.
        **kwargs: The arguments of every operator.

    Raises:
        ValueError: A setting is wrong. The message names it.
    """

    ui_color = "#d9ead3"

    def __init__(
        self,
        *,
        conn_id: str,
        target_conn_id: str,
        origin: str | type,
        subscriptions: Iterable[SubscriptionLike],
        lookback_seconds: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
        bounded_by_data_interval_end: bool = True,
        withdraw: bool = True,
        resync_days: int = 7,
        watch: bool = False,
        watch_seconds: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.settings = Settings(
            conn_id=values.text(conn_id, "conn_id"),
            target_conn_id=values.text(target_conn_id, "target_conn_id"),
            origin=parse_origin(origin),
            subscriptions=parse_subscriptions(subscriptions),
            lookback=timedelta(seconds=values.whole_number(lookback_seconds, "lookback_seconds", 0)),
            page_size=values.whole_number(page_size, "page_size", 1),
            bounded=values.flag(bounded_by_data_interval_end, "bounded_by_data_interval_end"),
            withdraw=values.flag(withdraw, "withdraw"),
            resync=timedelta(days=values.whole_number(resync_days, "resync_days", 0, most=3660)),
        )
        self.settings.check_origin_serves()
        self.watch = values.flag(watch, "watch")
        self.watch_seconds = values.whole_number(watch_seconds, "watch_seconds", 1, most=3600)
        if self.watch and not getattr(origin_class(self.settings.origin), "can_be_watched", False):
            raise ValueError(f"watch=True cannot work: the origin {self.settings.origin_name!r} cannot be watched")

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        run = self._run_info(context)
        with connect(self._settings_for(run)) as sides:
            if run.task is None or run.kind is Kind.BACKFILL:
                return _collect_interval(sides, run)

            log.info("Marks are in the Variable %s", run.task.marks_key)
            tally = Tally()
            shift = Shift(sides, run.task, tally, partial(last_success, context))
            until = watch_end(run, sides.hook) if self.watch else None
            coverage = run.coverage.up_to_now() if until else run.coverage
            shift.work(coverage, self._watch_every(until), may_resync=run.kind is Kind.CURRENT)

        nothing_works = {problem.alias for problem in tally.problems} >= self.settings.by_alias.keys()
        if until and not nothing_works:
            self._defer_until(until, shift.known, tally)
        return _result(tally, CollectionError)

    def collect_news(self, context: Mapping[str, Any], tally: str, until: str, event: str) -> dict[str, int]:
        """Carry out one more round of a watch. Airflow calls this when the trigger has fired."""
        log.info("Resumed: %s", event)
        so_far = Tally.from_json(tally)
        watch_until = datetime.fromisoformat(until)
        if datetime.now(UTC) < watch_until:
            known = self._later_round(context, so_far, watch_until, may_resync=True)
            self._defer_until(watch_until, known, so_far)
        else:
            # The next run is about to start, and a resync here would delay its watch.
            self._later_round(context, so_far, watch_until=None, may_resync=False)
        return _result(so_far, FinalCollectionError)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except (TaskDeferralError, TaskDeferralTimeout) as error:
            log.warning("The watch has ended early (%s), so this is the run's last collection", error)
        # Airflow has dropped the tally. A resync that had a problem is still due, so it meets that problem again.
        tally = Tally()
        self._later_round(context, tally, watch_until=None, may_resync=True)
        return _result(tally, FinalCollectionError)

    def _later_round(
        self, context: Mapping[str, Any], tally: Tally, watch_until: datetime | None, *, may_resync: bool
    ) -> Glance:
        run = self._run_info(context)
        assert run.task is not None  # only a real task can have deferred
        with connect(self._settings_for(run)) as sides:
            shift = Shift(sides, run.task, tally, partial(last_success, context))
            coverage = Coverage.since_the_marks(run.coverage.began)
            shift.work(coverage, self._watch_every(watch_until), may_resync=may_resync)
        return shift.known

    def _defer_until(self, watch_until: datetime, known: Glance, tally: Tally) -> None:
        """Defer, unless the watch is over."""
        now = datetime.now(UTC)
        if now >= watch_until:
            return
        # The trigger would take all the runs of an alias that this task could not read for news, again and again.
        unread = known.unread | tally.unread
        watched = [subscription for subscription in self.settings.subscriptions if subscription.alias not in unread]
        resume_at = deferral_end(now, watch_until, after_a_problem=bool(tally.problems or unread))
        self.defer(
            trigger=SourceChangedTrigger.of(self.settings, watched, known.sightings, resume_at, self.watch_seconds),
            method_name=self.collect_news.__name__,
            kwargs={"tally": tally.to_json(), "until": watch_until.isoformat()},
            timeout=resume_at - now + TIMEOUT_MARGIN,
        )

    def _watch_every(self, watch_until: datetime | None) -> timedelta | None:
        return timedelta(seconds=self.watch_seconds) if watch_until else None

    def _run_info(self, context: Mapping[str, Any]) -> RunInfo:
        return read_run_info(context, getattr(self.get_dag(), "timetable", None), self.settings)

    def _settings_for(self, run: RunInfo) -> Settings:
        """Add the collector's name. An index of a mapped task has none, since it may serve another source next."""
        task = run.task
        if task is None and self.get_dag():
            task = CollectorTask(self.dag_id, self.task_id)
        if task is None or task.is_mapped:
            return self.settings
        return replace(self.settings, collector=task.name)


def _collect_interval(sides: Sides, run: RunInfo) -> dict[str, int]:
    """Read exactly the run's own interval, and move no mark."""
    marks = MarkStore(run.task).load() if run.task else {}
    report = collect(sides, Assignment.for_window(run.coverage.window(None), sides.settings, marks))
    log_report(report)
    tally = Tally()
    tally.add_round(report)
    return _result(tally, CollectionError)


def _result(tally: Tally, error: type[CollectionError]) -> dict[str, int]:
    if tally.all_problems:
        raise error(tally.all_problems)
    return tally.counts
