"""Which cabinet each ``account_id`` in the tables stands for."""

from __future__ import annotations

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet
from .session import Transaction, sql_file
from .tables import Tables, take_turn


def claim(db: Transaction, tables: Tables, cabinet: Cabinet) -> None:
    """Refuse to replace another cabinet, or to store one twice."""
    take_turn(db)
    label = cabinet.name
    token_in = "Password" if cabinet.account_id is None else "Extra"
    owner = {"account_id": label, "conn_id": cabinet.conn_id, "token_in": token_in, "token_hash": cabinet.token_hash}
    for other, conn_id, kept_in in db.run(sql_file("clashing_cabinets"), **owner):
        forget = f"delete the row for {other!r} from {tables.by_role['cabinets']}"
        if other == label:
            raise AirflowFailException(
                f"Cabinet {label!r} was loaded from connection {conn_id!r}, with another token in its {kept_in}. "
                f"Give this cabinet a Login or account id of its own. If it is the same cabinet, {forget}."
            )
        raise AirflowFailException(
            f"This cabinet was loaded as {other!r}, and its days would be stored twice. In {tables.listed()}, "
            f"set account_id to {label!r} where it is {other!r}. If it is another cabinet, {forget}."
        )
    db.run(sql_file("claim_cabinet"), **owner)
