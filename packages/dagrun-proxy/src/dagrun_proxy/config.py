"""A collector's settings, validated when the DAG is parsed."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from dagrun_proxy import values
from dagrun_proxy.models import MissingDAGRunPolicy, Subscription
from dagrun_proxy.origins.base import ReportsUnsuccessfulRuns
from dagrun_proxy.origins.registry import origin_class
from dagrun_proxy.synthesis import Schedule

SubscriptionLike = str | Mapping[str, Any] | Subscription

DEFAULT_PAGE_SIZE = 1000
_PARTITION_BY = ("data_interval_start", "data_interval_end", "logical_date")
_RUN_TYPES = (
    *("scheduled", "manual", "backfill", "asset_triggered", "dataset_triggered"),
    *("operator_triggered", "asset_materialization"),
)
_SUBSCRIPTION_KEYS = [field.name for field in dataclasses.fields(Subscription)]
_POLICY_KEYS = [field.name for field in dataclasses.fields(MissingDAGRunPolicy)]


@dataclass(frozen=True)
class Settings:
    """What one collector relays, from where to where."""

    conn_id: str
    target_conn_id: str
    origin: str
    subscriptions: tuple[Subscription, ...]
    lookback: timedelta = timedelta(0)
    page_size: int = DEFAULT_PAGE_SIZE
    bounded: bool = True
    withdraw: bool = True

    def __post_init__(self) -> None:
        origin = origin_class(self.origin)
        for subscription in self.subscriptions:
            try:
                if subscription.mirror_failures and not issubclass(origin, ReportsUnsuccessfulRuns):
                    raise ValueError(f"mirror_failures cannot work: {self.origin!r} reports only successes")
                if subscription.run_types and self.origin != "airflow":
                    raise ValueError("run_types works only with the 'airflow' origin")
                if validate := getattr(origin, "validate_subscription", None):
                    validate(subscription)
            except ValueError as error:
                raise ValueError(f"subscription {subscription.alias!r}: {error}") from None


def parse_subscriptions(given: Iterable[SubscriptionLike]) -> tuple[Subscription, ...]:
    """Turn strings and mappings into subscriptions, or raise a `ValueError` that names the one at fault."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ValueError("subscriptions must be a list, even of one: ['daily_orders']")
    subscriptions = []
    for number, item in enumerate(given, 1):
        try:
            subscriptions.append(_subscription(item))
        except ValueError as error:
            name = (item.get("alias") or item.get("origin_job_id")) if isinstance(item, Mapping) else None
            raise ValueError(f"subscription {repr(name) if name else number}: {error}") from None
    if not subscriptions:
        raise ValueError("subscriptions must not be empty")
    for alias, count in Counter(subscription.alias for subscription in subscriptions).items():
        if count > 1:
            raise ValueError(f"the alias {alias!r} is used {count} times; give each subscription its own")
    return tuple(subscriptions)


def _subscription(item: SubscriptionLike) -> Subscription:
    if isinstance(item, Subscription):
        item = dataclasses.asdict(item)
    elif not isinstance(item, Mapping):
        item = {"origin_job_id": item}
    given = values.fields(item, "a subscription", _SUBSCRIPTION_KEYS)
    job_id = values.text(given.get("origin_job_id"), "origin_job_id")
    alias = values.text(given.get("alias", job_id), "alias")
    if not re.fullmatch(r"[\w.-]{1,250}", alias) or not alias.strip("."):
        raise ValueError(f"{alias!r} cannot be a DAG id; set an alias of at most 250 letters, digits, '.', '-' and '_'")
    return Subscription(
        alias=alias,
        origin_job_id=job_id,
        metadata=values.json_object(given.get("metadata"), "metadata"),
        missing_dagrun_policy=_policy(given.get("missing_dagrun_policy")),
        origin_options=values.json_object(given.get("origin_options"), "origin_options"),
        partition_by=values.choice(given.get("partition_by", _PARTITION_BY[0]), "partition_by", _PARTITION_BY),
        run_types=tuple(
            # Airflow 3 renamed datasets to assets. Either name matches on either version.
            values.choice(kind, "each of run_types", _RUN_TYPES).replace("dataset", "asset")
            for kind in values.one_or_many(given.get("run_types"))
        ),
        mirror_failures=values.flag(given.get("mirror_failures", False), "mirror_failures"),
    )


def _policy(value: object) -> MissingDAGRunPolicy:
    given = values.fields(value, "missing_dagrun_policy", _POLICY_KEYS)
    # Settings without a mode are refused: guessing either way would surprise someone.
    mode = given.get("mode", None if given else "ignore")
    if values.choice(mode, "missing_dagrun_policy.mode", ("ignore", "synthesize", "synthesise")) == "ignore":
        return MissingDAGRunPolicy()
    policy = MissingDAGRunPolicy(
        mode="synthesize",
        cron=" ".join(values.text(given.get("cron"), "missing_dagrun_policy.cron").lower().split()),
        timezone=values.time_zone(given.get("timezone", "UTC"), "missing_dagrun_policy.timezone").key,
        max_synthetic_dagruns=values.whole_number(
            given.get("max_synthetic_dagruns"), "missing_dagrun_policy.max_synthetic_dagruns", 1
        ),
    )
    Schedule.of(policy)
    return policy
