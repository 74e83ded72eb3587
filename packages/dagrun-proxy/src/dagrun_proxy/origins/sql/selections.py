"""Which rows a reading wants. The database selects them roughly, and `keeps` then decides exactly."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from sqlalchemy import or_

from dagrun_proxy.models import BEGINNING_OF_TIME, END_OF_TIME, PartitionRange, RunState, Span
from dagrun_proxy.origins.sql.query import Condition, Query, few_spans

REVOCATION_REACH = timedelta(days=7)
"""A table has no `updated_at`. A row that stops being a success is noticed if it completed this recently."""


class Selection(Protocol):
    def condition(self, query: Query) -> Condition: ...

    def keeps(self, state: RunState, completed: Span | None) -> bool: ...


@dataclass(frozen=True)
class Changes:
    """Rows that completed from `start` to `end`, recent ones that are no success, and unfinished ones."""

    start: datetime
    end: datetime

    def condition(self, query: Query) -> Condition:
        completed_at = query.layout.offset
        completed = query.between(completed_at, [(self.start, self.end)])
        recent = query.between(completed_at, [(self.start - REVOCATION_REACH, self.end)])
        return completed | (recent & query.is_unsuccessful()) | query.is_empty(completed_at)

    def keeps(self, state: RunState, completed: Span | None) -> bool:
        if completed is None:
            return True
        earliest, latest = completed
        start = self.start if state is RunState.SUCCESS else self.start - REVOCATION_REACH
        return start <= latest and earliest < self.end


@dataclass(frozen=True)
class Partitions:
    """Every row of some partitions."""

    ranges: Sequence[PartitionRange]

    def condition(self, query: Query) -> Condition:
        spans_by_role = defaultdict(set)
        for partitions in self.ranges:
            span = (partitions.first, partitions.last)
            spans_by_role["logical_date"].add(span)  # a row without an interval goes by its logical date
            spans_by_role[partitions.subscription.partition_by].add(span)
        columns = query.layout.columns
        conditions = [query.between(columns[role], spans) for role, spans in spans_by_role.items() if role in columns]
        if "data_interval_end" in columns and "data_interval_end" in spans_by_role:
            conditions.append(_may_be_moved_into(query, spans_by_role["data_interval_end"]))
        return or_(*conditions)

    def keeps(self, state: RunState, completed: Span | None) -> bool:
        return True


def _may_be_moved_into(query: Query, spans: Collection[Span]) -> Condition:
    """A rerun's interval is moved back to its logical date, so it ends between that date and the stored end."""
    columns = query.layout.columns
    conditions = []
    for first, last in few_spans(spans):
        dated_before = query.between(columns["logical_date"], [(BEGINNING_OF_TIME, last)])
        ends_after = query.between(columns["data_interval_end"], [(first, END_OF_TIME)])
        conditions.append(dated_before & ends_after)
    return or_(*conditions)
