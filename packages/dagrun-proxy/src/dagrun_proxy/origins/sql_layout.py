"""Which table and columns hold a run history, and how their values are read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from dagrun_proxy import values
from dagrun_proxy.models import Span, utc

_TIME_KEYS = ("name", "timezone", "format")
_COLUMN_KEYS = {
    "job_id": ("name",),
    "logical_date": _TIME_KEYS,
    "offset": _TIME_KEYS,
    "run_id": ("name",),
    "state": ("name", "success_values", "failure_values"),
    "data_interval_start": _TIME_KEYS,
    "data_interval_end": _TIME_KEYS,
    "metadata": ("name", "mode"),
}


@dataclass(frozen=True)
class Column:
    name: str
    timezone: ZoneInfo | None = None
    format: str | None = None
    success_values: tuple[Any, ...] = ()
    failure_values: tuple[Any, ...] = ()

    def time(self, value: object) -> datetime | None:
        span = self.span(value)
        return span[0] if span else None

    def span(self, value: object) -> Span | None:
        """Return the earliest and the latest moment that a value may stand for."""
        if value is None or value == "":
            return None
        if isinstance(value, int | float | Decimal) and not self.format:
            raise ValueError(f"column {self.name!r} holds the number {value}; give it a 'format'")
        if not isinstance(value, date):
            value = self._parse(str(value).strip())
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if moment.tzinfo:
            return utc(moment), utc(moment)
        if self.timezone is None:
            raise ValueError(f"column {self.name!r} holds {value} with no time zone; give it a 'timezone'")
        # Midnight may be a bare date, and an hour repeats when the clocks go back.
        latest = datetime.combine(moment, time.max) if moment.time() == time() else moment
        first = utc(moment.replace(tzinfo=self.timezone))
        return first, max(first, utc(latest.replace(tzinfo=self.timezone, fold=1)))

    def mapping(self, value: object) -> Mapping[str, Any]:
        # Drivers differ in whether they decode JSON, so both modes take both forms.
        try:
            return values.json_object(json.loads(value or "{}") if isinstance(value, str) else value, "it")
        except ValueError as error:
            raise ValueError(f"column {self.name!r} does not hold a JSON object: {error}") from None

    def _parse(self, text: str) -> datetime:
        try:
            if self.format == "%s":
                return datetime.fromtimestamp(float(text), UTC)
            return datetime.strptime(text, self.format) if self.format else datetime.fromisoformat(text)  # noqa: DTZ007
        except (ValueError, OverflowError, OSError):
            expected = repr(self.format) if self.format else "ISO 8601; give it a 'format'"
            raise ValueError(f"column {self.name!r} holds {text!r}, which is not {expected}") from None


@dataclass(frozen=True)
class Layout:
    table: str
    schema: str | None
    job_id: Column
    logical_date: Column
    offset: Column
    run_id: Column | None = None
    state: Column | None = None
    data_interval_start: Column | None = None
    data_interval_end: Column | None = None
    metadata: Column | None = None


def parse_layout(origin_options: Mapping[str, Any]) -> Layout:
    options = values.fields(origin_options, "origin_options", ("table", "columns"))
    table = _named(options.get("table"), "origin_options.table", ("name", "schema"))
    columns = values.fields(options.get("columns"), "origin_options.columns", _COLUMN_KEYS)
    if missing := [role for role in ("job_id", "logical_date", "offset") if role not in columns]:
        raise ValueError(f"origin_options.columns lacks {', '.join(missing)}")
    schema = values.text(table["schema"], "origin_options.table.schema") if "schema" in table else None
    return Layout(table["name"], schema, **{role: _column(role, given) for role, given in columns.items()})


def _named(value: object, name: str, keys: tuple[str, ...]) -> dict[str, Any]:
    given = values.fields({"name": value} if isinstance(value, str) else value, name, keys)
    return given | {"name": values.text(given.get("name"), f"{name}.name")}


def _column(role: str, value: object) -> Column:
    name = f"origin_options.columns.{role}"
    given = _named(value, name, _COLUMN_KEYS[role])
    values.choice(given.get("mode", "mapping"), f"{name}.mode", ("mapping", "json_string"))
    column = Column(
        given["name"],
        values.time_zone(given["timezone"], f"{name}.timezone") if "timezone" in given else None,
        values.text(given["format"], f"{name}.format") if "format" in given else None,
        tuple(values.one_or_many(given.get("success_values"))),
        tuple(values.one_or_many(given.get("failure_values"))),
    )
    if role == "state" and not column.success_values:
        raise ValueError(f"{name}.success_values must list the values that mean success")
    if not all(isinstance(each, str | int) for each in column.success_values + column.failure_values):
        raise ValueError(f"the values of {name} must be text, whole numbers or booleans")
    if set(column.success_values) & set(column.failure_values):
        raise ValueError(f"{name} lists one value as both success and failure")
    return column
