"""Tells a rotated token from another cabinet's token pasted by mistake. It does no I/O of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import datetime
from typing import NamedTuple

from .._compat import AirflowException, AirflowFailException
from ..collection.destination import Cabinet
from ..schema import Batch
from .permission import how_to_allow

DAYS_TO_TRY = 3
"""How many of the newest stored days with records may vouch for a new token."""


class Event(NamedTuple):
    """What stays the same when Cian re-bills a record."""

    id: str
    unix_time: int


NewestDays = Mapping[str, Set[Event]]
FetchDay = Callable[[str], Iterator[Batch]]


def check_token_is_not_anothers(cabinet: Cabinet, token_hashes: Mapping[str, str]) -> None:
    """Refuse a stored cabinet that now has the token of another. ``token_hashes`` is by cabinet name."""
    if cabinet.name not in token_hashes:
        return
    for other, token_hash in token_hashes.items():
        if other != cabinet.name and token_hash == cabinet.token_hash:
            raise AirflowFailException(
                f"The token given for cabinet {cabinet.name!r} is the one that loaded cabinet {other!r}, so the two "
                "may have been swapped. Nothing was written for it. Give each cabinet its own token in the "
                "connection, and leave the tables as they are. allow_mass_change does not lift this refusal. If the "
                "tokens are right now and were swapped when the tables were loaded, exchange the two stored names "
                "instead: in PostgreSQL, with `airflow-cian rename-cabinet` and a temporary third name."
            )


def check_new_token(cabinet: Cabinet, newest_days: NewestDays, fetch: FetchDay) -> None:
    """Raise unless the new token brings back one stored record, or nothing is stored."""
    if not newest_days:
        return
    for day, stored in newest_days.items():
        if not stored.isdisjoint(events_in(fetch(day))):
            return
    count = sum(len(stored) for stored in newest_days.values())
    # Not a final failure: on a night when Cian answers nothing, the right token looks the same.
    raise AirflowException(
        f"The token of cabinet {cabinet.name!r} has changed, and none of the {count} records stored for "
        f"{', '.join(newest_days)} came back with it, so it may be another cabinet's. Nothing was written, since a "
        f"load would replace this cabinet's records and spend. Check the token. If it is right, "
        f"{how_to_allow(cabinet)}."
    )


def events_in(batches: Iterable[Batch]) -> Iterator[Event]:
    for batch in batches:
        for record_id, moment in zip(batch["id"], batch["datetime"], strict=True):
            yield Event(str(record_id), int(datetime.fromisoformat(moment).timestamp()))
