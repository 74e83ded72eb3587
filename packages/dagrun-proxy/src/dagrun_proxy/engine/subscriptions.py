"""Subscriptions as people write them, checked when the DAG is parsed."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from dagrun_proxy import _values as values
from dagrun_proxy._schedule import Schedule, parse_schedule
from dagrun_proxy.models import MissingDAGRunPolicy, Subscription

SubscriptionLike = str | Mapping[str, Any] | Subscription

_PARTITION_BY = ("data_interval_start", "data_interval_end", "logical_date", "run_after")
_RUN_TYPES = (
    "scheduled",
    "manual",
    "backfill",
    "asset_triggered",
    "dataset_triggered",
    "operator_triggered",
    "asset_materialization",
)
_DAG_ID = re.compile(r"(?!\.+$)[\w.-]{1,250}")
_SUBSCRIPTION_KEYS = [field.name for field in dataclasses.fields(Subscription)]
_POLICY_KEYS = [field.name for field in dataclasses.fields(MissingDAGRunPolicy)]


def parse_subscriptions(given: Iterable[SubscriptionLike]) -> tuple[Subscription, ...]:
    """Turn strings and mappings into subscriptions, or raise a `ValueError` that names the one at fault."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ValueError("subscriptions must be a list, even of one: ['daily_orders']")
    subscriptions = []
    for number, item in enumerate(given, 1):
        try:
            subscriptions.append(_subscription(item))
        except ValueError as error:
            raise ValueError(f"subscription {_name_of(item, number)}: {error}") from None
    if not subscriptions:
        raise ValueError("subscriptions must not be empty")

    [(alias, count)] = Counter(subscription.alias for subscription in subscriptions).most_common(1)
    if count > 1:
        raise ValueError(f"the alias {alias!r} is used {count} times; give each subscription its own")
    return tuple(subscriptions)


def _name_of(item: SubscriptionLike, number: int) -> str:
    if isinstance(item, Mapping):
        name = item.get("alias") or item.get("origin_job_id")
        if name:
            return repr(name)
    return str(number)


def _subscription(item: SubscriptionLike) -> Subscription:
    if isinstance(item, Subscription):
        item = dataclasses.asdict(item)
    elif not isinstance(item, Mapping):
        item = {"origin_job_id": item}
    given = values.fields(item, "a subscription", _SUBSCRIPTION_KEYS)
    job_id = values.text(given.get("origin_job_id"), "origin_job_id")
    partition_by = values.choice(given.get("partition_by", "data_interval_start"), "partition_by", _PARTITION_BY)
    return Subscription(
        alias=_alias(given.get("alias", job_id)),
        origin_job_id=job_id,
        metadata=values.json_object(given.get("metadata"), "metadata"),
        missing_dagrun_policy=_policy(given.get("missing_dagrun_policy")),
        origin_options=values.json_object(given.get("origin_options"), "origin_options"),
        partition_by=partition_by,
        run_types=tuple(map(_run_type, values.one_or_many(given.get("run_types")))),
        mirror_failures=values.flag(given.get("mirror_failures", False), "mirror_failures"),
        align=_alignment(given.get("align"), partition_by),
        asset=_asset(given.get("asset")),
    )


def _alias(value: object) -> str:
    alias = values.text(value, "alias")
    if not _DAG_ID.fullmatch(alias):
        raise ValueError(f"{alias!r} cannot be a DAG id; set an alias of at most 250 letters, digits, '.', '-' and '_'")
    return alias


def _run_type(value: object) -> str:
    # Airflow 3 renamed datasets to assets. Either name matches on either version.
    return values.choice(value, "each of run_types", _RUN_TYPES).replace("dataset", "asset")


def _alignment(value: object, partition_by: str) -> Schedule | None:
    if value is None:
        return None
    if partition_by != "run_after":
        raise ValueError("align works only with partition_by='run_after'")
    given = values.fields(value, "align", ("cron", "timezone"))
    return parse_schedule(given.get("cron"), given.get("timezone", "UTC"), prefix="align.")


def _asset(value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise ValueError(f"asset must be the text that consumers give to Asset(...), not {type(value).__name__}")
    return values.text(value, "asset")


def _policy(value: object) -> MissingDAGRunPolicy:
    given = values.fields(value, "missing_dagrun_policy", _POLICY_KEYS)
    if not given:
        return MissingDAGRunPolicy()
    # The mode has no default here: with a cron and no mode, guessing either way would surprise someone.
    mode = values.choice(given.get("mode"), "missing_dagrun_policy.mode", ("ignore", "synthesize", "synthesise"))
    if mode == "ignore":
        return MissingDAGRunPolicy()

    schedule = parse_schedule(given.get("cron"), given.get("timezone", "UTC"), prefix="missing_dagrun_policy.")
    most = values.whole_number(given.get("max_synthetic_dagruns"), "missing_dagrun_policy.max_synthetic_dagruns", 1)
    return MissingDAGRunPolicy("synthesize", schedule.cron, schedule.timezone, most)
