"""A collector's settings, checked when the DAG is parsed."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from dagrun_proxy.models import Subscription
from dagrun_proxy.origins.base import ReportsUnsuccessfulRuns
from dagrun_proxy.origins.registry import origin_class

DEFAULT_PAGE_SIZE = 1000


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
                self._check_origin_serves(origin, subscription)
            except ValueError as error:
                raise ValueError(f"subscription {subscription.alias!r}: {error}") from None

    @cached_property
    def by_alias(self) -> dict[str, Subscription]:
        return {subscription.alias: subscription for subscription in self.subscriptions}

    def _check_origin_serves(self, origin: type, subscription: Subscription) -> None:
        if subscription.mirror_failures and not issubclass(origin, ReportsUnsuccessfulRuns):
            raise ValueError(f"mirror_failures cannot work: {self.origin!r} reports only successes")
        if subscription.run_types and not getattr(origin, "reports_run_types", False):
            raise ValueError(f"run_types works only with an origin whose runs have types, and not with {self.origin!r}")
        if subscription.partition_by == "run_after" and not getattr(origin, "reports_run_after", False):
            raise ValueError(f"partition_by='run_after' cannot work: the runs of {self.origin!r} have no such time")
        if validate := getattr(origin, "validate_subscription", None):
            validate(subscription)
