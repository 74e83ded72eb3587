"""The SQL that reads a history table. Names are quoted and values bound."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from numbers import Number
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.engine import Connection, RowMapping
from sqlalchemy.sql import ColumnElement

from dagrun_proxy.models import RunState, Span
from dagrun_proxy.origins.sql_layout import Column, Layout

# Quoted, as SQLAlchemy 1.4, which Airflow 3.1 allows, has no generic classes.
Condition: TypeAlias = "ColumnElement[bool]"
Value: TypeAlias = "ColumnElement[Any]"

_MAX_RANGES_IN_A_QUERY = 100


class _Untyped(sa.types.UserDefinedType):  # type: ignore[type-arg]
    """Binds a value without a cast, so that the database matches it to an enum, a UUID or a number itself."""

    cache_ok = True


class Query:
    """One table's query. It may select more rows than asked for, and never fewer."""

    def __init__(self, connection: Connection, layout: Layout, job_ids: list[str]) -> None:
        self.layout = layout
        self._connection = connection
        self._roles = {role: column for role, column in vars(layout).items() if isinstance(column, Column)}
        columns = (sa.column(name, _Untyped()) for name in {column.name for column in self._roles.values()})
        self._table = sa.table(layout.table, *columns, schema=layout.schema)
        self._of_jobs = self.column(layout.job_id).in_(job_ids)
        self._samples: dict[Column, object] = {}
        self.state: Value = _word(RunState.SUCCESS)
        if state := layout.state:
            meanings = {RunState.SUCCESS: state.success_values, RunState.FAILED: state.failure_values}
            cases = [(self.column(state).in_(given), _word(meaning)) for meaning, given in meanings.items() if given]
            self.state = sa.case(*cases, else_=_word(RunState.UNFINISHED))

    @property
    def unsuccessful(self) -> Condition:
        return self.state != _word(RunState.SUCCESS)

    def column(self, column: Column) -> Value:
        return self._table.c[column.name]

    def is_empty(self, column: Column) -> Condition:
        value = self.column(column)
        return value.is_(None) | (value == "") if isinstance(self._sample(column), str) else value.is_(None)

    def rows(self, condition: Condition, page_size: int) -> Iterable[RowMapping]:
        columns = [self.column(column).label(role) for role, column in self._roles.items() if role != "state"]
        select = sa.select(*columns, self.state.label("state"))
        # One statement, fetched page by page, sees one snapshot: no tie or concurrent change can hide a row.
        select = select.where(self._of_jobs, condition).execution_options(yield_per=page_size)
        return self._connection.execute(select).mappings()

    def between(self, column: Column, spans: Iterable[Span]) -> Condition:
        spans = sorted(spans)
        if len(spans) > _MAX_RANGES_IN_A_QUERY:
            spans = [(spans[0][0], max(last for _, last in spans))]
        conditions = []
        for span in spans:
            bounds = self._bounds(column, span)
            conditions.append(self.column(column).between(*bounds) if bounds else self.column(column).is_not(None))
        return sa.or_(*conditions)

    def _bounds(self, column: Column, span: Span) -> tuple[object, object] | None:
        """Express a span in the column's own terms. `None` if its values do not sort by time."""
        sample = self._sample(column)
        if isinstance(sample, datetime) and sample.tzinfo:
            return span
        if sample is None:
            return None
        if column.format == "%s" or (isinstance(sample, Number) and not column.format):
            column.time(sample)  # refuses milliseconds and unexplained numbers, which would match no bounds
        if column.format == "%s":
            return None if isinstance(sample, str) else (span[0].timestamp(), span[1].timestamp())
        # Whole days, with room for any UTC offset: wall-clock times and their spellings sort only roughly.
        days = (span[0] - timedelta(days=1)).date(), (span[1] + timedelta(days=2)).date()
        if isinstance(sample, date):
            return days
        for prefix in ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d"):
            with suppress(ValueError):
                text = str(sample)[: len(days[0].strftime(prefix))]
                is_prefix = (column.format or prefix).startswith(prefix)
                if is_prefix and datetime.strptime(text, prefix).strftime(prefix) == text:  # noqa: DTZ007
                    first, last = (day.strftime(prefix) for day in days)
                    if isinstance(sample, str):
                        return first, last
                    digits = len(str(sample))
                    return int(first.ljust(digits, "0")), int(last.ljust(digits, "0"))
        return None

    def _sample(self, column: Column) -> object:
        """Return one value of a column. It shows the type without reflection, which views and grants defeat."""
        if column not in self._samples:
            value = self.column(column)
            select = sa.select(value).where(value.is_not(None)).limit(1)
            self._samples[column] = self._connection.execute(select).scalar()
        return self._samples[column]


def _word(state: RunState) -> Value:
    return sa.literal_column(f"'{state}'")
