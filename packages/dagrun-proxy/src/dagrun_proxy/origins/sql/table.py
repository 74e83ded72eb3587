"""Read one history table, and turn its rows into events."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy.engine import Connection

from dagrun_proxy.models import BEGINNING_OF_TIME, ExternalRunEvent, PartitionRange, Problem, RunState, Subscription
from dagrun_proxy.origins.shared import Answer
from dagrun_proxy.origins.sql.layout import Layout
from dagrun_proxy.origins.sql.query import Query
from dagrun_proxy.origins.sql.selections import Partitions, Selection

log = logging.getLogger(__name__)

Row = Mapping[Any, Any]

_DISPUTED = (
    "%s: the partition %s is not released. Table %r gives it without a time zone, in an hour that occurs twice as the "
    "clocks go back, and not all of its rows are successes. If upstream has succeeded, trigger the proxy by hand."
)
_DOUBT = "the table has this hour twice, and not all of its rows succeeded: if upstream has, release it by hand"


class _Doubtful(NamedTuple):
    subscription: Subscription
    partition: datetime
    event: ExternalRunEvent


class TableReader:
    def __init__(self, origin_name: str, layout: Layout, subscriptions: Iterable[Subscription]) -> None:
        self._origin_name = origin_name
        self._layout = layout
        self._followers = defaultdict(list)
        for subscription in subscriptions:
            self._followers[subscription.origin_job_id].append(subscription)

    def read(self, connection: Connection, selection: Selection, page_size: int) -> Answer:
        query = Query(connection, self._layout, list(self._followers))
        doubtful = []
        for subscription, row, item in self._scan(query, selection, page_size):
            if isinstance(item, ExternalRunEvent) and (partition := self._repeated_partition(subscription, row, item)):
                doubtful.append(_Doubtful(subscription, partition, item))
            else:
                yield item
        if doubtful:
            yield from self._unless_disputed(doubtful, query, page_size)

    def _scan(
        self, query: Query, selection: Selection, page_size: int
    ) -> Iterator[tuple[Subscription, Row, ExternalRunEvent | Problem]]:
        other_spelling = None
        for row in query.rows(selection.condition(query), page_size):
            job = str(row["job_id"]).strip()
            if job not in self._followers:
                other_spelling = job  # the database may ignore letter case, or read text as a number
                continue
            for subscription in self._followers[job]:
                for item in self._events(subscription, row, selection):
                    yield subscription, row, item
        if other_spelling is not None:
            raise ValueError(f"it spells a job {other_spelling!r}; origin_job_id must be spelt the same")

    def _repeated_partition(self, subscription: Subscription, row: Row, event: ExternalRunEvent) -> datetime | None:
        """Return a success's partition, if the table spells two partitions that way as the clocks go back."""
        if event.state is not RunState.SUCCESS:
            return None
        for role in ("logical_date", subscription.partition_by):
            column = getattr(self._layout, role)
            if column and column.is_in_repeated_hour(row[role]):
                partition = subscription.partition_of(event)
                if partition == column.time(row[role]):
                    return partition
        return None

    def _unless_disputed(self, doubtful: list[_Doubtful], query: Query, page_size: int) -> Iterator[ExternalRunEvent]:
        """Such a success may belong to the other hour, so it counts only if every row with its date is a success."""
        ranges = [PartitionRange(each.subscription, each.partition, each.partition) for each in doubtful]
        disputed = set()
        for subscription, _, item in self._scan(query, Partitions(ranges), page_size):
            if isinstance(item, ExternalRunEvent) and item.state is not RunState.SUCCESS:
                disputed.add((subscription.alias, subscription.partition_of(item)))

        for subscription, partition, event in doubtful:
            if (subscription.alias, partition) in disputed:
                log.warning(_DISPUTED, subscription.alias, partition.isoformat(), self._layout.table)
                yield replace(event, state=RunState.UNFINISHED, doubt=_DOUBT)
            else:
                yield event

    def _events(self, subscription: Subscription, row: Row, selection: Selection) -> Answer:
        """Yield the row's event if it is wanted, or a problem if it cannot be read."""
        try:
            state = RunState(row["state"])
            completed = self._layout.offset.span(row["offset"])
            if completed is None and state is RunState.SUCCESS:
                state = RunState.UNFINISHED
            if selection.keeps(state, completed):
                observed_at = completed[0] if completed else BEGINNING_OF_TIME
                yield self._event(subscription, row, state, observed_at)
        except ValueError as error:
            yield Problem("source", subscription.alias, f"table {self._layout.table!r}: {error}")

    def _event(self, subscription: Subscription, row: Row, state: RunState, observed_at: datetime) -> ExternalRunEvent:
        logical_date = self._time(row, "logical_date")
        run_id = row.get("run_id")
        if run_id is None and logical_date:
            run_id = logical_date.isoformat()
        metadata_column = self._layout.metadata
        return ExternalRunEvent(
            origin=self._origin_name,
            subscription_alias=subscription.alias,
            origin_job_id=subscription.origin_job_id,
            source_run_id=str(run_id),
            logical_date=logical_date,
            observed_at=observed_at,
            data_interval_start=self._time(row, "data_interval_start"),
            data_interval_end=self._time(row, "data_interval_end"),
            metadata=metadata_column.mapping(row["metadata"]) if metadata_column else {},
            state=state,
        )

    def _time(self, row: Row, role: str) -> datetime | None:
        column = getattr(self._layout, role)
        if column is None:
            return None
        moment: datetime | None = column.time(row[role])
        return moment
