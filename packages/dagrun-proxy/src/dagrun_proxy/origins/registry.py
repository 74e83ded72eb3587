"""Find an origin by its name or its import path."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dagrun_proxy import _values as values
from dagrun_proxy.origins.base import RunOrigin

GROUP = "dagrun_proxy.origins"
# Not registered as entry points: scanning every installed package would slow each parse of a DAG file.
_BUILT_IN = {
    "airflow": "dagrun_proxy.origins.airflow:AirflowOrigin",
    "awesome_execution": "dagrun_proxy.origins.sql:AwesomeExecutionOrigin",
    "dagster": "dagrun_proxy.origins.dagster:DagsterOrigin",
    "prefect": "dagrun_proxy.origins.prefect:PrefectOrigin",
    "sqlalchemy": "dagrun_proxy.origins.sql:SqlOrigin",
}


def origin_class(origin: str | type) -> type[Any]:
    """Return the class of an origin that is given by name, by import path or as itself, or raise `ValueError`."""
    found = origin if isinstance(origin, type) else _load(origin)
    if not (isinstance(found, type) and issubclass(found, RunOrigin)):
        raise ValueError(f"the origin {origin!r} must be a class with a fetch_runs method")
    return found


def origin_name(origin: str | type) -> str:
    """Return the name that proxy runs record. It stays the same when a class moves to another module."""
    if isinstance(origin, type):
        return origin.__name__
    return origin.rpartition(":")[2]


def import_path(origin: str | type) -> str:
    """Return the text by which another process finds this origin."""
    if isinstance(origin, type):
        return f"{origin.__module__}:{origin.__qualname__}"
    return origin


def parse_origin(given: object) -> str | type:
    """Read the setting `origin`. Letter case is forgiven in the names of the built-in origins."""
    if isinstance(given, type):
        return given
    text = values.text(given, "origin")
    if text.lower() in _BUILT_IN:
        return text.lower()
    is_dotted_path = "." in text and ":" not in text and not entry_points(group=GROUP, name=text)
    if is_dotted_path:
        module, _, name = text.rpartition(".")
        return f"{module}:{name}"
    return text


def _load(origin: str) -> object:
    path = origin if ":" in origin else _BUILT_IN.get(origin) or _installed_path(origin)
    try:
        return EntryPoint(origin, path, GROUP).load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"the origin {origin!r} cannot be imported: {error}") from error


def _installed_path(name: str) -> str:
    paths = {entry.value for entry in entry_points(group=GROUP, name=name)}
    if not paths:
        installed = ", ".join(sorted({*_BUILT_IN, *entry_points(group=GROUP).names}))
        raise ValueError(f"the origin {name!r} is not installed; choose from {installed}")
    if len(paths) > 1:
        raise ValueError(f"several packages register the origin {name!r}: {', '.join(sorted(paths))}")
    return paths.pop()
