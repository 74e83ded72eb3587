"""Which cabinet each stored day belongs to. Days hold a key that never changes, so a renaming touches one row."""

from __future__ import annotations

from datetime import datetime, timezone

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet
from ..known_cabinets import KnownCabinet
from ..token_change import check_token_is_not_anothers
from .session import Session


def read_known(db: Session) -> dict[str, KnownCabinet]:
    """The stored cabinets, by key."""
    rows = db.select("SELECT cabinet_key, account_id, conn_id, token_in, token_hash FROM $cabinets FINAL")
    return {row.pop("cabinet_key"): KnownCabinet(**row) for row in rows}


def recognise(db: Session, cabinet: Cabinet) -> tuple[str, bool]:
    """Return the cabinet's key, and whether its token is known. Refuse to replace a cabinet, or to store one twice."""
    known = read_known(db)
    check_token_is_not_anothers(cabinet, {other.account_id: other.token_hash for other in known.values()})
    mine = KnownCabinet.of(cabinet)
    namesakes = {key: other for key, other in known.items() if other.account_id == mine.account_id}
    for key, other in (namesakes or known).items():
        if not other.is_same_as(mine):
            continue
        if not namesakes:
            raise renamed(db, other.account_id, mine.account_id)
        return key, other.token_hash == mine.token_hash
    if namesakes:
        raise _name_taken(db, mine)

    # From the token, so that two first loads at once agree on it.
    key = cabinet.token_hash[:16]
    while key in known:  # Another cabinet was first loaded with this token, by mistake.
        key += "+"
    return key, False


def claim(db: Session, cabinet: Cabinet) -> str:
    """Remember the cabinet's token, and return its key. It checks again, since the name may have been taken."""
    key, _ = recognise(db, cabinet)
    _save(db, key, KnownCabinet.of(cabinet))
    return key


def give_up_name(db: Session, key: str) -> None:
    """Free the name of a cabinet that has no records, so that its former self can be renamed to it."""
    _save(db, key, KnownCabinet(account_id="", conn_id="", token_in="", token_hash=""))


def _save(db: Session, key: str, cabinet: KnownCabinet) -> None:
    db.insert("cabinets", [{"cabinet_key": key, "loaded_at": datetime.now(timezone.utc), **cabinet._asdict()}])


def _name_taken(db: Session, mine: KnownCabinet) -> AirflowFailException:
    moved = _update(db, mine.account_id, conn_id=mine.conn_id, token_in=mine.token_in)
    return AirflowFailException(
        f"Cabinet {mine.account_id!r} was loaded with another token, kept in another place. Give this cabinet a "
        f"Login or account id of its own. If it is the same cabinet, run: {moved}"
    )


def renamed(db: Session, old: str, new: str) -> AirflowFailException:
    return AirflowFailException(
        f"This cabinet was loaded as {old!r}, and its days would be stored twice. If you renamed it, run: "
        f"{_update(db, old, account_id=new)} If it is another cabinet, check that it has a token of its own, and "
        f"only then run: {_update(db, old, conn_id='')}"
    )


def _update(db: Session, name: str, **values: str) -> str:
    assignments = ", ".join(f"{column} = {_literal(value)}" for column, value in values.items())
    alter = db.spelled_out("ALTER TABLE $cabinets")
    return f"{alter} UPDATE {assignments} WHERE account_id = {_literal(name)} SETTINGS mutations_sync = 2;"


def _literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"
