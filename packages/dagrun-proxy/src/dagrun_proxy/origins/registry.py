"""Find an origin by name."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dagrun_proxy.origins.base import RunOrigin

GROUP = "dagrun_proxy.origins"
# Not registered as entry points: scanning every installed package would slow each parse of a DAG file.
_BUILT_IN = {
    "airflow": "dagrun_proxy.origins.airflow:AirflowOrigin",
    "awesome_execution": "dagrun_proxy.origins.sql:AwesomeExecutionOrigin",
    "sqlalchemy": "dagrun_proxy.origins.sql:SqlOrigin",
}


def origin_class(name: str) -> type[Any]:
    """Return the class of a built-in or installed origin, or raise `ValueError`."""
    path = _BUILT_IN.get(name) or _installed_path(name)
    origin = EntryPoint(name, path, GROUP).load()
    if not (isinstance(origin, type) and issubclass(origin, RunOrigin)):
        raise ValueError(f"the origin {name!r} must be a class with a fetch_runs method")
    return origin


def canonical_name(name: str) -> str:
    """Forgive letter case in the names of the built-in origins."""
    return name.lower() if name.lower() in _BUILT_IN else name


def _installed_path(name: str) -> str:
    paths = {entry.value for entry in entry_points(group=GROUP, name=name)}
    if not paths:
        installed = ", ".join(sorted({*_BUILT_IN, *entry_points(group=GROUP).names}))
        raise ValueError(f"the origin {name!r} is not installed; choose from {installed}")
    if len(paths) > 1:
        raise ValueError(f"several packages register the origin {name!r}: {', '.join(sorted(paths))}")
    return paths.pop()
