"""Which cabinets a task collects."""

from __future__ import annotations

from collections.abc import Sequence

from .._compat import AirflowFailException, Connection
from ..accounts import accounts_of, every_account_id, has_unlisted_cabinet, sanitize_id
from ..hooks import CianHook

AccountIds = Sequence[str | int] | str | int


def choose_cabinets(conn_id: str, account_ids: AccountIds | None) -> list[CianHook]:
    """Make a hook for each cabinet that ``account_ids`` selects."""
    connection = CianHook.get_connection(conn_id)  # Read once: on Airflow 3 each read is an API call.
    if account_ids is None:
        return [CianHook(conn_id, connection=connection)]
    ids = _all_ids(connection) if wants_all(account_ids) else listed_ids(account_ids)
    if not ids:
        raise AirflowFailException(
            f"account_ids={account_ids!r} selects no cabinet of connection {conn_id!r}. "
            "List accounts in its Extra, or pass None to use the token in Password."
        )
    return [CianHook(conn_id, account_id, connection=connection) for account_id in ids]


def listed_cabinets(connection: Connection, account_ids: AccountIds) -> list[CianHook]:
    return _hooks(connection, listed_ids(account_ids))


def every_cabinet(connection: Connection) -> list[CianHook]:
    """Make a hook for each token in a connection, whether it is in Password or in Extra."""
    return _hooks(connection, every_account_id(connection))


def wants_all(account_ids: AccountIds) -> bool:
    return str(account_ids).strip().lower() == "all"


def _hooks(connection: Connection, ids: Sequence[str | None]) -> list[CianHook]:
    return [CianHook(connection.conn_id, account_id, connection=connection) for account_id in ids]


def _all_ids(connection: Connection) -> list[str]:
    ids = [account.id for account in accounts_of(connection)]
    if ids and has_unlisted_cabinet(connection):
        raise AirflowFailException(
            f"account_ids='all' means the accounts in the Extra of connection {connection.conn_id!r}, and its "
            "Password holds a token that is not among them. List that cabinet too, or empty Password."
        )
    return ids


def listed_ids(account_ids: AccountIds) -> list[str]:
    if isinstance(account_ids, str) and ("," in account_ids or "[" in account_ids):
        raise AirflowFailException(
            f"account_ids must be a list, not the text {account_ids!r}. "
            "A template gives a list only in a DAG with render_template_as_native_obj=True."
        )
    if isinstance(account_ids, str | int):
        account_ids = [account_ids]
    ids = list(dict.fromkeys(str(account_id).strip() for account_id in account_ids))
    labels = {sanitize_id(account_id) for account_id in ids}
    if len(labels) < len(ids):
        raise AirflowFailException(f"account_ids has ids that sanitise alike: {ids}. Rename one in Extra.")
    return ids
