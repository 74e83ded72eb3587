"""Which table and columns hold a run history, as a subscription's `origin_options` describe them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dagrun_proxy import _values as values
from dagrun_proxy.origins.sql.column import Column

_REQUIRED_ROLES = ("job_id", "logical_date", "offset")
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

    @property
    def columns(self) -> dict[str, Column]:
        """The columns that are set, by role."""
        return {role: value for role, value in vars(self).items() if isinstance(value, Column)}


AWESOME_EXECUTION = Layout(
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


def parse_layout(origin_options: Mapping[str, Any]) -> Layout:
    options = values.fields(origin_options, "origin_options", ("table", "columns"))
    table = _named(options.get("table"), "origin_options.table", ("name", "schema"))
    schema = None
    if "schema" in table:
        schema = values.text(table["schema"], "origin_options.table.schema")

    given = values.fields(options.get("columns"), "origin_options.columns", _COLUMN_KEYS)
    missing = [role for role in _REQUIRED_ROLES if role not in given]
    if missing:
        raise ValueError(f"origin_options.columns lacks {', '.join(missing)}")
    columns = {role: _column(role, value) for role, value in given.items()}
    return Layout(table["name"], schema, **columns)


def _named(value: object, name: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """Read a mapping with a `name`, or that name alone."""
    if isinstance(value, str):
        value = {"name": value}
    given = values.fields(value, name, keys)
    given["name"] = values.text(given.get("name"), f"{name}.name")
    return given


def _column(role: str, value: object) -> Column:
    name = f"origin_options.columns.{role}"
    given = _named(value, name, _COLUMN_KEYS[role])
    if role == "state":
        return _state_column(given, name)

    column = Column(given["name"])
    if "mode" in given:
        values.choice(given["mode"], f"{name}.mode", ("mapping", "json_string"))
    if "timezone" in given:
        column = replace(column, timezone=values.time_zone(given["timezone"], f"{name}.timezone"))
    if "format" in given:
        column = replace(column, format=values.text(given["format"], f"{name}.format"))
    return column


def _state_column(given: Mapping[str, Any], name: str) -> Column:
    successes = tuple(values.one_or_many(given.get("success_values")))
    failures = tuple(values.one_or_many(given.get("failure_values")))
    if not successes:
        raise ValueError(f"{name}.success_values must list the values that mean success")
    if not all(isinstance(value, str | int) for value in successes + failures):
        raise ValueError(f"the values of {name} must be text, whole numbers or booleans")
    if set(successes) & set(failures):
        raise ValueError(f"{name} lists one value as both success and failure")
    return Column(given["name"], success_values=successes, failure_values=failures)
