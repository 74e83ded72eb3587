"""Sources whose runs name their own date, in a key or a parameter that no API can search by."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from dagrun_proxy.models import Subscription, utc

LONGEST_LEAD = timedelta(days=400)
"""How long before its partition's date a run is looked for. Runs after that date are found however late."""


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
