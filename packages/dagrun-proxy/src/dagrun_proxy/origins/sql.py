"""Run history in any table or view behind an Airflow SQL connection."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any

from airflow.sdk import BaseHook
from sqlalchemy import or_
from sqlalchemy.engine import Engine
from sqlalchemy.exc import DBAPIError

from dagrun_proxy.errors import AirflowException
from dagrun_proxy.models import (
    BEGINNING_OF_TIME,
    END_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    RunState,
    Span,
    Subscription,
)
from dagrun_proxy.origins.base import successes
from dagrun_proxy.origins.sql_layout import Column, Layout, parse_layout
from dagrun_proxy.origins.sql_query import Condition, Query

REVOCATION_REACH = timedelta(days=7)
"""A table has no `updated_at`. A row that stops being a success is noticed if it completed this recently."""

_Filter = Callable[[RunState, Span | None], bool]


class SqlOrigin:
    """Reads the table that each subscription's `origin_options` describe, with one query per table."""

    name = "sqlalchemy"

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id

    @classmethod
    def layout(cls, subscription: Subscription) -> Layout:
        return parse_layout(subscription.origin_options)

    @classmethod
    def validate_subscription(cls, subscription: Subscription) -> None:
        state = cls.layout(subscription).state
        if subscription.mirror_failures and not (state and state.failure_values):
            raise ValueError("mirror_failures needs origin_options.columns.state.failure_values")

    def close(self) -> None:
        if engine := vars(self).pop("_engine", None):
            engine.dispose()

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, self.fetch_changes(request))

    def fetch_changes(self, request: FetchRunsRequest) -> Iterator[ExternalRunEvent | Problem]:
        start, end = request.window.start, request.window.end or END_OF_TIME

        def changed(query: Query) -> Condition:
            offset = query.layout.offset
            revoked = query.between(offset, [(start - REVOCATION_REACH, end)]) & query.unsuccessful
            return query.between(offset, [(start, end)]) | revoked | query.is_empty(offset)

        def is_due(state: RunState, completed: Span | None) -> bool:
            reach = timedelta(0) if state is RunState.SUCCESS else REVOCATION_REACH
            return completed is None or (start - reach <= completed[1] and completed[0] < end)

        return self._read(request.subscriptions, changed, is_due, request.page_size)

    def fetch_partitions(
        self, ranges: Sequence[PartitionRange], page_size: int
    ) -> Iterator[ExternalRunEvent | Problem]:
        spans = defaultdict(set)
        for each in ranges:
            spans[each.subscription.partition_by].add((each.first, each.last))

        def in_ranges(query: Query) -> Condition:
            conditions = []
            for role, wanted in spans.items():
                conditions.append(query.between(query.layout.logical_date, wanted))
                if column := getattr(query.layout, role):
                    conditions.append(query.between(column, wanted))
            return or_(*conditions)

        subscriptions = {each.subscription.alias: each.subscription for each in ranges}
        return self._read(subscriptions.values(), in_ranges, lambda state, completed: True, page_size)

    @cached_property
    def _engine(self) -> Engine:
        conn = BaseHook.get_connection(self.conn_id)
        try:
            engine: Engine = conn.get_hook().get_sqlalchemy_engine()  # type: ignore[no-untyped-call]
        except (AirflowException, AttributeError, ImportError) as error:
            raise AirflowException(
                f"connection {self.conn_id!r} of type {conn.conn_type!r} gives no SQL engine ({error}). Install "
                "that database's Airflow provider: for PostgreSQL, the extra dagrun-proxy[postgres]"
            ) from None
        return engine

    def _read(
        self, subscriptions: Iterable[Subscription], where: Callable[[Query], Condition], keep: _Filter, page_size: int
    ) -> Iterator[ExternalRunEvent | Problem]:
        """Select roughly with `where`, then exactly with `keep`."""
        tables: dict[Layout, dict[str, list[Subscription]]] = defaultdict(partial(defaultdict, list))
        for subscription in subscriptions:
            tables[self.layout(subscription)][subscription.origin_job_id].append(subscription)
        for layout, followers in tables.items():
            try:
                with self._engine.connect() as connection:
                    query = Query(connection, layout, list(followers))
                    stray = None
                    for row in query.rows(where(query), page_size):
                        if (job := str(row["job_id"]).strip()) not in followers:
                            stray = job  # the database may ignore letter case, or read text as a number
                        for subscription in followers.get(job, ()):
                            if event := self._event(layout, subscription, row, keep):
                                yield event
                if stray is not None:
                    raise ValueError(f"it spells a job {stray!r}; origin_job_id must be spelt the same")
            except (DBAPIError, ValueError) as error:
                # SQLAlchemy's own text repeats the statement and every parameter.
                cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
                reason = f"table {layout.table!r} on connection {self.conn_id!r}: {cause}"
                yield from (Problem("source", each.alias, reason) for job in followers.values() for each in job)

    def _event(
        self, layout: Layout, subscription: Subscription, row: Mapping[Any, Any], keep: _Filter
    ) -> ExternalRunEvent | Problem | None:
        def time(role: str) -> datetime | None:
            column: Column | None = getattr(layout, role)
            return column.time(row[role]) if column else None

        run_id = row.get("run_id")
        try:
            state, completed = RunState(row["state"]), layout.offset.span(row["offset"])
            if completed is None and state is RunState.SUCCESS:
                state = RunState.UNFINISHED
            if not keep(state, completed):
                return None
            logical_date = time("logical_date")
            return ExternalRunEvent(
                origin=self.name,
                subscription_alias=subscription.alias,
                origin_job_id=subscription.origin_job_id,
                source_run_id=str(logical_date and logical_date.isoformat() if run_id is None else run_id),
                logical_date=logical_date,
                observed_at=completed[0] if completed else BEGINNING_OF_TIME,
                data_interval_start=time("data_interval_start"),
                data_interval_end=time("data_interval_end"),
                metadata=layout.metadata.mapping(row["metadata"]) if layout.metadata else {},
                state=state,
            )
        except ValueError as error:
            return Problem("source", subscription.alias, f"table {layout.table!r}: {error}")


class AwesomeExecutionOrigin(SqlOrigin):
    """The `sqlalchemy` origin, preset for the PostgreSQL table `awesome_execution`."""

    name = "awesome_execution"

    @classmethod
    def layout(cls, subscription: Subscription) -> Layout:
        if subscription.origin_options:
            raise ValueError("this origin takes no origin_options; for another table use 'sqlalchemy'")
        return Layout(
            table="awesome_execution",
            schema=None,
            job_id=Column("external_job_id"),
            logical_date=Column("logical_date"),
            offset=Column("completed_at"),
            run_id=Column("source_run_id"),
            state=Column("status", success_values=("SUCCESS",), failure_values=("FAILED", "FAILURE", "ERROR")),
            data_interval_start=Column("data_interval_start"),
            data_interval_end=Column("data_interval_end"),
            metadata=Column("metadata"),
        )
