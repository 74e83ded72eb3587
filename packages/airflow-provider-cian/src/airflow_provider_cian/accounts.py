"""Cabinets and their tokens, as a connection describes them."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

from ._compat import AirflowNotFoundException, BaseHook, Connection, mask_secret
from ._extra import FORM_MASK, SHAPE, Entry, bare_token, problem, read_entries

__all__ = ["Account", "list_accounts", "resolve_cabinet_id", "resolve_token", "sanitize_id"]


def sanitize_id(value: object) -> str:
    """Make an id safe for a path or a table name: every character outside ``[\\w-]`` becomes ``_``."""
    return re.sub(r"[^\w-]", "_", unicodedata.normalize("NFC", str(value).strip()))


@dataclass(frozen=True)
class Account:
    """A cabinet listed in a connection's Extra. It never holds the token."""

    id: str
    """The sanitised id."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", sanitize_id(self.id))


def list_accounts(conn_id: str) -> list[Account]:
    """List the cabinets in a connection's Extra. It can be called while a DAG file is parsed.

    Returns:
        The cabinets in order, or ``[]`` if none is configured or the connection does not exist.

    Raises:
        AirflowException: An entry is malformed, or two ids sanitise alike.
    """
    try:
        conn = BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        return []
    return accounts_of(conn)


def accounts_of(conn: Connection) -> list[Account]:
    """List the cabinets of a connection that is already at hand."""
    entries = read_entries(conn)
    _check_ids_differ(conn, entries)
    return [Account(entry.id) for entry in entries]


def resolve_cabinet_id(conn_id: str, account_id: str | None) -> str | None:
    """Return ``account_id`` if given, without reading the connection; else the sanitised Login, or ``None``."""
    if account_id is not None:
        return account_id
    return label_of(BaseHook.get_connection(conn_id), None)


def label_of(conn: Connection, account_id: str | int | None) -> str | None:
    """The cabinet's name in paths and rows."""
    if account_id is None:
        account_id = conn.login or ""
    return sanitize_id(account_id) or None


def resolve_token(conn: Connection, account_id: str | int | None) -> str:
    """Return a cabinet's token: Password for ``None``, else the token of that entry in Extra.

    Raises:
        AirflowException: There is no such entry, or the token is empty or unusable.
    """
    if account_id is None:
        token = bare_token(conn.password)
        place = "Password"
        fix = "Put the token there, or choose a cabinet from Extra with account_id or account_ids."
    else:
        token = _token_in_extra(conn, account_id)
        place = f"the token of account {account_id!r}"
        fix = f"Extra must look like {SHAPE}."
    if not token:
        raise problem(conn, f"{place} is empty. {fix}")
    if token == FORM_MASK:
        raise problem(conn, f"{place} is '***', the mask that Airflow's form shows. Enter the token again.")
    mask_secret(token)
    if not re.fullmatch(r"[!-~]+", token):
        raise problem(conn, f"{place} holds a space, a line break or a non-Latin character. Copy it again.")
    return token


def has_unlisted_cabinet(conn: Connection) -> bool:
    """Whether Password holds a token that no entry in Extra has."""
    token = bare_token(conn.password)
    listed = {entry.token for entry in read_entries(conn)}
    return token != "" and token not in listed


def every_account_id(conn: Connection) -> list[str | None]:
    """One id for each cabinet in the connection. ``None`` stands for the token in Password."""
    ids: list[str | None] = [account.id for account in accounts_of(conn)]
    if not ids or has_unlisted_cabinet(conn):
        ids.insert(0, None)
    return ids


def _token_in_extra(conn: Connection, account_id: str | int) -> str:
    entries = read_entries(conn)
    matches = [entry for entry in entries if sanitize_id(entry.id) == sanitize_id(account_id)]
    if not matches:
        known = ", ".join(entry.id for entry in entries) or "none"
        raise problem(conn, f"account {account_id!r} is not in Extra. Accounts there: {known}.")
    _check_ids_differ(conn, matches)
    token = matches[0].token
    holders = [repr(entry.id) for entry in entries if entry.token == token]
    if len(holders) > 1 and token not in ("", FORM_MASK):
        raise problem(conn, f"accounts {' and '.join(holders)} have the same token, which would count a cabinet twice.")
    return token


def _check_ids_differ(conn: Connection, entries: list[Entry]) -> None:
    ids_by_label: dict[str, str] = {}
    for entry in entries:
        label = sanitize_id(entry.id)
        if label in ids_by_label:
            clash = f"accounts {ids_by_label[label]!r} and {entry.id!r} both become {label!r} in paths and tables"
            raise problem(conn, f"{clash}. Give one of them another id in Extra.")
        ids_by_label[label] = entry.id
