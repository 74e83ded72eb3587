"""The collector task."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseOperator

from dagrun_proxy import _values as values
from dagrun_proxy.engine.collection import collect
from dagrun_proxy.engine.marks import Marks
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.settings import DEFAULT_PAGE_SIZE, Settings
from dagrun_proxy.engine.sides import connect
from dagrun_proxy.engine.subscriptions import SubscriptionLike, parse_subscriptions
from dagrun_proxy.engine.window import Coverage
from dagrun_proxy.errors import CollectionError
from dagrun_proxy.models import utc
from dagrun_proxy.operators.cadence import period_before
from dagrun_proxy.origins.registry import canonical_name


class DAGRunProxyOperator(BaseOperator):
    """Read a source's run history in bulk, and keep one proxy DAG run for each successful partition.

    It delivers all that it can, then fails once if problems remain. It returns the counts `observed`,
    `unique`, `created`, `already_exists`, `synthetic_created`, `replaced`, `withdrawn`, `mirrored` and
    `skipped`.

    Args:
        conn_id: The source's connection.
        target_conn_id: An HTTP connection to the API of the cluster that holds the proxies.
        origin: `airflow`, `sqlalchemy`, `awesome_execution`, or the name of an installed plugin.
        subscriptions: Job ids, or mappings with the fields of `Subscription`.
        lookback_seconds: How much further back each collection reads, for a source that records runs late.
        page_size: Rows asked for in one request.
        bounded_by_data_interval_end: `False` leaves the window open-ended, for a one-time history load.
        withdraw: `False` keeps a proxy run even when its source is cleared or failed later.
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
        origin: str,
        subscriptions: Iterable[SubscriptionLike],
        lookback_seconds: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
        bounded_by_data_interval_end: bool = True,
        withdraw: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.settings = Settings(
            conn_id=values.text(conn_id, "conn_id"),
            target_conn_id=values.text(target_conn_id, "target_conn_id"),
            origin=canonical_name(values.text(origin, "origin")),
            subscriptions=parse_subscriptions(subscriptions),
            lookback=timedelta(seconds=values.whole_number(lookback_seconds, "lookback_seconds", 0)),
            page_size=values.whole_number(page_size, "page_size", 1),
            bounded=values.flag(bounded_by_data_interval_end, "bounded_by_data_interval_end"),
            withdraw=values.flag(withdraw, "withdraw"),
        )

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        coverage = self._coverage(context)
        aliases = [subscription.alias for subscription in self.settings.subscriptions]
        if store := self._marks(context):
            self.log.info("Marks are in the Variable %s", store.key)
            marks = store.load()
            if any(alias not in marks for alias in aliases):
                marks = dict.fromkeys(aliases, coverage.first_mark()) | marks
                store.save(marks)
            report = self._collect(coverage, {alias: marks[alias] for alias in aliases})
            saved = marks | store.load()
            delivered = set(aliases) - {problem.alias for problem in report.problems}
            store.save(saved | {alias: coverage.next_mark(marks[alias], saved[alias]) for alias in delivered})
        else:
            report = self._collect(coverage, dict.fromkeys(aliases))
        if report.problems:
            raise CollectionError(report.problems)
        return report.counts

    def _collect(self, coverage: Coverage, marks: Mapping[str, datetime | None]) -> Report:
        windows = {alias: coverage.window(mark) for alias, mark in marks.items()}
        start = min(window.start for window in windows.values())
        self.log.info("Reading runs completed from %s to %s", start, coverage.end or "now")
        with connect(self.settings) as sides:
            report = collect(sides, windows)
        for run in report.reading.dateless:
            self.log.warning(
                "%s: skipped source run %r, which has no logical date", run.subscription_alias, run.source_run_id
            )
        for alias in report.proxies.paused:
            self.log.warning("%s: the proxy is paused, so its runs release nobody until it is unpaused", alias)
        self.log.info("Counts: %s", report.counts)
        return report

    def _coverage(self, context: Mapping[str, Any]) -> Coverage:
        began, lookback = datetime.now(UTC), self.settings.lookback
        bounds = context.get("data_interval_start"), context.get("data_interval_end")
        if any(bound and not bound.tzinfo for bound in bounds):
            raise ValueError("data_interval_start and data_interval_end must have a time zone")
        end = utc(bounds[1] or began)
        start = utc(bounds[0] or end)
        if start >= end:
            period = period_before(end, getattr(self.get_dag(), "timetable", None))
            start = end - (period or timedelta(days=0 if lookback else 1))
        return Coverage(start, end if self.settings.bounded else None, lookback, began)

    def _marks(self, context: Mapping[str, Any]) -> Marks | None:
        run, instance = context.get("dag_run"), context.get("ti")
        if run is None or instance is None or run.run_type == "backfill":
            return None
        return Marks(instance.dag_id, instance.task_id, instance.map_index)
