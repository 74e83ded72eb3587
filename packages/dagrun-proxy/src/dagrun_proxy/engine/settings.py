"""A collector's settings, checked when the DAG is parsed."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from dagrun_proxy.models import Subscription
from dagrun_proxy.origins.base import ReportsUnsuccessfulRuns
from dagrun_proxy.origins.registry import origin_class, origin_name

DEFAULT_PAGE_SIZE = 1000


@dataclass(frozen=True)
class Settings:
    """What one collector relays, from where to where."""

    conn_id: str
    target_conn_id: str
    origin: str | type
    subscriptions: tuple[Subscription, ...]
    lookback: timedelta = timedelta(0)
    page_size: int = DEFAULT_PAGE_SIZE
    bounded: bool = True
    withdraw: bool = True
    resync: timedelta = timedelta(0)
    collector: str | None = None
    """The task's name, by which it knows its runs after its connection is renamed or an alias gets another job."""

    @cached_property
    def origin_name(self) -> str:
        return origin_name(self.origin)

    @cached_property
    def by_alias(self) -> dict[str, Subscription]:
        return {subscription.alias: subscription for subscription in self.subscriptions}

    def check_origin_serves(self) -> None:
        """Raise a `ValueError` for a subscription that asks more than its origin can do."""
        origin = origin_class(self.origin)
        for subscription in self.subscriptions:
            try:
                self._check_subscription(origin, subscription)
            except ValueError as error:
                raise ValueError(f"subscription {subscription.alias!r}: {error}") from None

    def _check_subscription(self, origin: type, subscription: Subscription) -> None:
        if subscription.mirror_failures and not issubclass(origin, ReportsUnsuccessfulRuns):
            raise ValueError(f"mirror_failures cannot work: {self.origin_name!r} reports only successes")
        if subscription.run_types and not getattr(origin, "reports_run_types", False):
            raise ValueError(f"run_types works only with an origin whose runs have types, unlike {self.origin_name!r}")
        if subscription.partition_by == "run_after" and not getattr(origin, "reports_run_after", False):
            raise ValueError(f"partition_by='run_after' cannot work: {self.origin_name!r} reports no such time")
        if validate := getattr(origin, "validate_subscription", None):
            validate(subscription)
