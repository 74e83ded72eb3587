"""Since when an alias has had its asset, for a collector that has no memory of it."""

from collections.abc import Set
from datetime import datetime, timedelta

import msgspec

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.listings import list_runs

_REACH = timedelta(days=35)  # enough for a monthly job


def announcing_since(hook: AirflowApiHook, aliases: Set[str], now: datetime, page_size: int) -> dict[str, datetime]:
    """Return the earliest recent moment at which each alias's runs show that it had an asset."""
    earliest: dict[str, datetime] = {}
    for run in list_runs(hook, "end_date", dag_ids=set(aliases)).stream([(now - _REACH, now)], page_size):
        conf = msgspec.json.decode(run.conf) or {}
        if run.end_date and "announce" in conf:
            earliest.setdefault(run.dag_id, run.end_date)
    return earliest
