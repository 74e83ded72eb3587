"""Partitions at a source whose runs name their own date, in a key or a parameter that no API can search by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from dagrun_proxy.hooks.spans import Spans
from dagrun_proxy.models import ExternalRunEvent, PartitionRange, Problem, Subscription, utc

LONGEST_LEAD = timedelta(days=400)
"""How long before its partition's date a run is looked for. Runs after that date are found however late."""

Answer = Iterator[ExternalRunEvent | Problem]


class UnreadableError(Exception):
    """One subscription's runs cannot be understood. The other subscriptions are not affected."""


def in_utc(moment: datetime, zone: ZoneInfo | None, *, is_bare_date: bool) -> datetime:
    """Place a partition's date in time. A day begins at midnight UTC by default, but an hour's zone is not guessed."""
    if moment.tzinfo:
        return utc(moment)
    if zone is None and not is_bare_date:
        raise UnreadableError(
            f"the partition {moment.isoformat(' ')} has a time of day and no time zone. "
            "Set origin_options.timezone to the one that the source uses, such as 'UTC'."
        )
    return utc(moment.replace(tzinfo=zone or UTC))


def refuse_interval_end(subscription: Subscription) -> None:
    if subscription.partition_by == "data_interval_end":
        raise ValueError("partition_by cannot be 'data_interval_end': this origin's runs have no data interval")


def subscriptions_of(ranges: Sequence[PartitionRange]) -> list[Subscription]:
    return list({each.subscription.alias: each.subscription for each in ranges}.values())


def within(ranges: Sequence[PartitionRange], answer: Iterable[ExternalRunEvent | Problem]) -> Answer:
    """Keep the problems, and the runs that belong to these partitions."""
    subscriptions = {each.subscription.alias: each.subscription for each in ranges}
    spans = defaultdict(list)
    for each in ranges:
        spans[each.subscription.alias].append((each.first, each.last))
    wanted = {alias: Spans(own) for alias, own in spans.items()}

    for item in answer:
        if isinstance(item, Problem):
            yield item
            continue
        partition = subscriptions[item.subscription_alias].partition_of(item)
        if partition and partition in wanted[item.subscription_alias]:
            yield item
