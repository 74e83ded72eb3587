"""Which cabinet each ``account_id`` in the tables stands for."""

from __future__ import annotations

from typing import NamedTuple

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet
from ..token_change import DAYS_TO_TRY, Event, check_token_is_not_anothers
from .session import Transaction, sql_file
from .tables import Tables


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


def recognise(db: Transaction, tables: Tables, cabinet: Cabinet) -> bool:
    """Return whether the tables know this token. Refuse to replace another cabinet, or to store one twice."""
    rows = db.run("SELECT account_id, conn_id, token_in, token_hash FROM {cabinets}")
    known = {row[0]: KnownCabinet(*row) for row in rows}
    check_token_is_not_anothers(cabinet, {name: other.token_hash for name, other in known.items()})
    mine = KnownCabinet.of(cabinet)
    namesake = known.get(cabinet.name)
    if namesake is None:
        for other in known.values():
            if other.is_same_as(mine):
                raise _renamed(tables, other.account_id, cabinet.name)
        return False
    if not namesake.is_same_as(mine):
        raise _name_taken(tables, namesake)
    return namesake.token_hash == mine.token_hash


def claim(db: Transaction, tables: Tables, cabinet: Cabinet) -> None:
    """Remember the cabinet's token. It checks again, since another load may have claimed the name meanwhile."""
    recognise(db, tables, cabinet)
    db.run(sql_file("claim_cabinet"), **KnownCabinet.of(cabinet)._asdict())


def newest_events(db: Transaction) -> dict[str, set[Event]]:
    events: dict[str, set[Event]] = {}
    for day, record_id, unix_time in db.run(sql_file("newest_events"), days=DAYS_TO_TRY):
        events.setdefault(day, set()).add(Event(record_id, unix_time))
    return events


def _name_taken(tables: Tables, owner: KnownCabinet) -> AirflowFailException:
    return AirflowFailException(
        f"Cabinet {owner.account_id!r} was loaded from connection {owner.conn_id!r}, with another token in its "
        f"{owner.token_in}. Give this cabinet a Login or account id of its own. If it is the same cabinet, "
        f"delete the row for {owner.account_id!r} from {tables.by_role['cabinets']}."
    )


def _renamed(tables: Tables, old: str, new: str) -> AirflowFailException:
    return AirflowFailException(
        f"This cabinet was loaded as {old!r}, and its days would be stored twice. If you renamed it, then in "
        f"{tables.listed()} set account_id to {new!r} where it is {old!r}. If it is another cabinet, check that it has "
        f"a token of its own, and only then delete the row for {old!r} from {tables.by_role['cabinets']}."
    )
