"""The task of a proxy whose subscription has an `asset`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, AssetAlias, BaseOperator

from dagrun_proxy.models import utc

_RETRY_DELAY = timedelta(seconds=10)
_SOURCE_KEYS = ("origin_job_id", "source_run_id", "synthetic")


class AnnounceReleaseOperator(BaseOperator):
    """Emit one event on an asset, unless the run's conf says that this release is history."""

    def __init__(self, *, asset: str, alias: str, **kwargs: Any) -> None:
        # With the asset itself as an outlet, every successful run would emit an event.
        self._outlet = AssetAlias(f"dagrun-proxy:{alias}")
        super().__init__(outlets=[self._outlet], retries=2, retry_delay=_RETRY_DELAY, **kwargs)
        self.asset = asset

    def execute(self, context: Mapping[str, Any]) -> None:
        conf = context["dag_run"].conf or {}
        is_triggered_by_hand = "origin" not in conf
        if not conf.get("announce", is_triggered_by_hand):
            self.log.info("Not announced: the source run succeeded before the asset was switched on")
            return

        partition = context.get("logical_date")
        extra = {key: conf.get(key) for key in _SOURCE_KEYS}
        extra["partition"] = utc(partition).isoformat() if partition else None
        context["outlet_events"][self._outlet].add(Asset(self.asset), extra=extra)
