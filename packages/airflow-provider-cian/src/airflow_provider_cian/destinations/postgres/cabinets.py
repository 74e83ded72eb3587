"""Which cabinet each ``account_id`` in the tables stands for."""

from __future__ import annotations

import shlex

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet
from ..known_cabinets import KnownCabinet
from ..token_change import DAYS_TO_TRY, Event, check_token_is_not_anothers
from .session import Transaction, sql_file
from .tables import BY_CABINET, Tables


def read_known(db: Transaction) -> list[KnownCabinet]:
    return [KnownCabinet(*row) for row in db.run("SELECT account_id, conn_id, token_in, token_hash FROM {cabinets}")]


def recognise(db: Transaction, tables: Tables, cabinet: Cabinet) -> bool:
    """Return whether the tables know this token. Refuse to replace another cabinet, or to store one twice."""
    known = {other.account_id: other for other in read_known(db)}
    check_token_is_not_anothers(cabinet, {name: other.token_hash for name, other in known.items()})
    mine = KnownCabinet.of(cabinet)
    namesake = known.get(cabinet.name)
    if namesake is None:
        for other in known.values():
            if other.is_same_as(mine):
                raise renamed(tables, other.account_id, cabinet.name)
        return False
    if not namesake.is_same_as(mine):
        raise _name_taken(tables, namesake)
    return namesake.token_hash == mine.token_hash


def claim(db: Transaction, tables: Tables, cabinet: Cabinet) -> None:
    """Remember the cabinet's token. It checks again, since the name may have been claimed or renamed meanwhile."""
    recognise(db, tables, cabinet)
    db.run(sql_file("claim_cabinet"), **KnownCabinet.of(cabinet)._asdict())


def give_up_name(db: Transaction) -> None:
    """Free the name of a cabinet that has no records, so that its former self can be renamed to it."""
    db.run("DELETE FROM {cabinets} WHERE account_id = %(account_id)s")


def stored_names(db: Transaction) -> list[str]:
    query = "SELECT account_id FROM {cabinets} UNION SELECT account_id FROM {ledger} WHERE snapshot_ts IS NOT NULL"
    return sorted(name for (name,) in db.run(query))


def rename(db: Transaction, old: str, new: str) -> int:
    """Move all that is stored for a cabinet to a name that is not in use. Return the number of its records."""
    names = stored_names(db)
    if old not in names:
        raise AirflowFailException(f"No cabinet {old!r} is stored. The cabinets are: {', '.join(names) or 'none'}.")
    if new == old or db.value(sql_file("name_is_taken"), name=new):
        raise AirflowFailException(f"A cabinet {new!r} is stored already, and two cabinets cannot be merged.")
    db = db.about(old=old, new=new)
    db.run("DELETE FROM {ledger} WHERE account_id = %(new)s")  # Days that were planned or empty.
    for role in BY_CABINET:
        db.run("UPDATE {" + role + "} SET account_id = %(new)s WHERE account_id = %(old)s")
    return int(db.value("SELECT count(*) FROM {records} WHERE account_id = %(new)s"))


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


def renamed(tables: Tables, old: str, new: str) -> AirflowFailException:
    command = shlex.join(["airflow-cian", "rename-cabinet", old, new, "--table", tables.as_given])
    return AirflowFailException(
        f"This cabinet was loaded as {old!r}, and its days would be stored twice. If you renamed it, run "
        f"`{command}`, with this task's --postgres-conn-id. If it is another cabinet, check that it has "
        f"a token of its own, and only then delete the row for {old!r} from {tables.by_role['cabinets']}."
    )
