"""Open connections to a collector's two sides."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.source import SourceReader
from dagrun_proxy.engine.target.reader import TargetReader
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.origins.registry import origin_class


class Sides(NamedTuple):
    """`hook` leads to the target. Neither side is contacted until it is read."""

    settings: Settings
    source: SourceReader
    target: TargetReader
    hook: AirflowApiHook


@contextmanager
def connect(settings: Settings) -> Iterator[Sides]:
    with ExitStack() as stack:
        origin = origin_class(settings.origin)(conn_id=settings.conn_id)
        if hasattr(origin, "close"):
            stack.callback(origin.close)
        hook = stack.enter_context(AirflowApiHook(settings.target_conn_id))
        yield Sides(settings, SourceReader(settings, origin), TargetReader(settings, hook), hook)
