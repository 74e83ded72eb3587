"""The SQL that reads a history table. Names are quoted and values bound."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.engine import Connection, RowMapping
from sqlalchemy.sql import ColumnElement

from dagrun_proxy.models import RunState, Span
from dagrun_proxy.origins.sql.bounds import bounds_for
from dagrun_proxy.origins.sql.column import Column
from dagrun_proxy.origins.sql.layout import Layout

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
        self._job_ids = job_ids
        names = {column.name for column in layout.columns.values()}
        self._table = sa.table(layout.table, *(sa.column(name, _Untyped()) for name in names), schema=layout.schema)
        self._samples: dict[Column, object] = {}

    def rows(self, condition: Condition, page_size: int) -> Iterable[RowMapping]:
        """Return the followed jobs' rows that meet `condition`, with a key for each role."""
        selected = {role: self._value(column) for role, column in self.layout.columns.items()}
        selected["state"] = self._state()
        of_followed_jobs = self._value(self.layout.job_id).in_(self._job_ids)
        select = sa.select(*(value.label(role) for role, value in selected.items())).where(of_followed_jobs, condition)
        # One statement, fetched page by page, sees one snapshot: no tie or concurrent change can hide a row.
        return self._connection.execute(select.execution_options(yield_per=page_size)).mappings()

    def is_unsuccessful(self) -> Condition:
        return self._state() != _word(RunState.SUCCESS)

    def is_empty(self, column: Column) -> Condition:
        value = self._value(column)
        if isinstance(self._sample(column), str):
            return value.is_(None) | (value == "")
        return value.is_(None)

    def between(self, column: Column, spans: Iterable[Span]) -> Condition:
        return sa.or_(*(self._within(column, span) for span in few_spans(spans)))

    def _within(self, column: Column, span: Span) -> Condition:
        bounds = bounds_for(column, self._sample(column), span)
        if bounds is None:
            return self._value(column).is_not(None)
        return self._value(column).between(*bounds)

    def _value(self, column: Column) -> Value:
        return self._table.c[column.name]

    def _state(self) -> Value:
        """Translate the table's states into ours. Without a state column, every row is a success."""
        column = self.layout.state
        if column is None:
            return _word(RunState.SUCCESS)
        cases = [(self._value(column).in_(column.success_values), _word(RunState.SUCCESS))]
        if column.failure_values:
            cases.append((self._value(column).in_(column.failure_values), _word(RunState.FAILED)))
        return sa.case(*cases, else_=_word(RunState.UNFINISHED))

    def _sample(self, column: Column) -> object:
        """Return one value of a column, to learn its type. Reflection fails on some views and under some grants."""
        if column not in self._samples:
            value = self._value(column)
            select = sa.select(value).where(value.is_not(None)).limit(1)
            self._samples[column] = self._connection.execute(select).scalar()
        return self._samples[column]


def few_spans(spans: Iterable[Span]) -> list[Span]:
    """Return these spans or, if they are too many for one query, a single one that holds them all."""
    ordered = sorted(spans)
    if len(ordered) <= _MAX_RANGES_IN_A_QUERY:
        return ordered
    firsts, lasts = zip(*ordered, strict=True)
    return [(min(firsts), max(lasts))]


def _word(state: RunState) -> Value:
    return sa.literal_column(f"'{state}'")
