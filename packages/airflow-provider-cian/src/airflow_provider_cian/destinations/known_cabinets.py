"""Tells which stored cabinet a connection's cabinet is. It does no I/O of its own."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from .._compat import AirflowException, AirflowFailException
from ..collection.destination import Cabinet
from ..collection.source import Source
from .permission import Permission, how_to_allow
from .token_change import Event, NewestDays, events_in

# Nothing says that two cabinets cannot list one call, so a few common records do not make them one cabinet.
SHARED_BY_CHANCE = 9


class KnownCabinet(NamedTuple):
    account_id: str
    conn_id: str
    token_in: str
    token_hash: str

    @classmethod
    def of(cls, cabinet: Cabinet) -> KnownCabinet:
        token_in = "Password" if cabinet.account_id is None else "Extra"
        return cls(cabinet.name, cabinet.conn_id, token_in, cabinet.token_hash)

    def is_same_as(self, other: KnownCabinet) -> bool:
        """A cabinet is known by its token or, once that is replaced, by where the token is kept."""
        if self.token_hash == other.token_hash:
            return True
        if (self.conn_id, self.token_in) != (other.conn_id, other.token_in):
            return False
        return self.token_in == "Password" or self.account_id == other.account_id


def former_name(
    cabinet: Cabinet,
    known: Collection[KnownCabinet],
    newest_days_of: Callable[[str], NewestDays],
    source: Source,
    permission: Permission,
) -> str | None:
    """A cabinet with a new name and a new token looks new, but brings back the records stored under its old name.

    Ask on every load until the cabinet has a record of its own, since a night of empty answers shows nothing.
    """

    @cache
    def events_on(day: str) -> set[Event]:
        try:
            return set(events_in(source.fetch(day)))
        except AirflowFailException:
            raise
        except AirflowException as error:
            if permission.covers(cabinet):
                return set()
            raise AirflowException(
                f"{day} could not be fetched to check that cabinet {cabinet.name!r} is not stored under another "
                f"name: {error} If that lasts and the cabinet is new, {how_to_allow(cabinet)}."
            ) from None

    for other in known:
        has_left = other.conn_id == cabinet.conn_id and other.account_id not in source.names_in_connection()
        needed = 1 if has_left else SHARED_BY_CHANCE + 1
        newest_days = newest_days_of(other.account_id)
        if sum(map(len, newest_days.values())) < needed:
            continue
        if sum(len(stored & events_on(day)) for day, stored in newest_days.items()) >= needed:
            return other.account_id
    return None
