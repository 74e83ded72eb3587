"""An asset event that a task emits only when it has something to announce."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._compat import BaseOperator, asset_classes


class ConditionalOutlet:
    """An asset among a task's outlets gets an event on every success. Behind an alias it gets one only on request."""

    def __init__(self, asset: Any) -> None:
        asset_class, alias_class = asset_classes()
        if isinstance(asset, str):
            asset = asset_class(asset.strip())
        if not isinstance(asset, asset_class):
            raise ValueError(f"asset must be a name or an instance of {asset_class.__name__}, not {asset!r}.")
        self._asset = asset
        self.uri: str = asset.uri
        self.alias = alias_class(f"cian-changes:{self.uri}")

    def emit(self, context: Mapping[str, Any], cabinets: Iterable[str], days: Iterable[str]) -> None:
        """Add the event. Airflow records it only if the task then succeeds."""
        # As text, since some Airflows put the extra of an alias's event into a set, and fail on a list.
        extra = {"cabinets": ",".join(sorted(set(cabinets))), "days": ",".join(sorted(set(days)))}
        context["outlet_events"][self.alias].add(self._asset, extra=extra)


def call_after_success(task: BaseOperator, action: Callable[[], None]) -> None:
    """Have Airflow call ``action`` if this running try succeeds. The task's own callbacks still run."""
    callbacks: Any = task.on_success_callback or []
    if callable(callbacks):  # Airflow 2
        callbacks = [callbacks]
    task.on_success_callback = [lambda context: action(), *callbacks]
