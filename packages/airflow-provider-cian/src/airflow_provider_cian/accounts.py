"""Cabinets and their tokens, as a connection describes them."""

from __future__ import annotations

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ._compat import AirflowFailException, AirflowNotFoundException, BaseHook, Connection, mask_secret

__all__ = ["Account", "list_accounts", "resolve_cabinet_id", "resolve_token", "sanitize_id"]

_SHAPE = '{"accounts": [{"id": "111", "token": "..."}]}'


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
    seen: dict[Account, str] = {}
    for account_id, _ in _entries(conn):
        if Account(account_id) in seen:
            raise _alike(conn, seen[Account(account_id)], account_id)
        seen[Account(account_id)] = account_id
    return list(seen)


def resolve_cabinet_id(conn_id: str, account_id: str | None) -> str | None:
    """Return ``account_id`` if given, without reading the connection; else the sanitised Login, or ``None``."""
    return account_id if account_id is not None else label_of(BaseHook.get_connection(conn_id), None)


def label_of(conn: Connection, account_id: str | int | None) -> str | None:
    """The cabinet's name in paths and rows."""
    return sanitize_id(conn.login or "" if account_id is None else account_id) or None


def resolve_token(conn: Connection, account_id: str | int | None) -> str:
    """Return a cabinet's token: Password for ``None``, else the token of that entry in Extra.

    Raises:
        AirflowException: There is no such entry, or the token is empty or unusable.
    """
    if account_id is None:
        place, pasted = "Password", conn.password
        fix = "Put the token there, or choose a cabinet from Extra with account_id or account_ids."
    else:
        place, pasted = f"the token of account {account_id!r}", _token_in_extra(conn, account_id)
        fix = f"Extra must look like {_SHAPE}."
    token = _bare(pasted)
    if not token:
        raise _problem(conn, f"{place} is empty. {fix}")
    if token == "***":
        raise _problem(conn, f"{place} is '***', the mask that Airflow's form shows. Enter the token again.")
    mask_secret(token)
    if not re.fullmatch(r"[!-~]+", token):
        raise _problem(conn, f"{place} holds a space, a line break or a non-Latin character. Copy it again.")
    return token


def has_unlisted_cabinet(conn: Connection) -> bool:
    """Whether Password holds a token that no entry in Extra has."""
    return _bare(conn.password) not in {"", *(_bare(token) for _, token in _entries(conn))}


def _bare(pasted: str | None) -> str:
    return re.sub(r"(?i)^(authorization:\s*)?bearer(\s+|$)", "", (pasted or "").strip().strip("\"'")).strip("\"'")


def _token_in_extra(conn: Connection, account_id: str | int) -> str | None:
    entries = _entries(conn)
    matches = [entry for entry in entries if sanitize_id(entry[0]) == sanitize_id(account_id)]
    if not matches:
        known = ", ".join(entry[0] for entry in entries) or "none"
        raise _problem(conn, f"account {account_id!r} is not in Extra. Accounts there: {known}.")
    ids = [entry[0] for entry in matches]
    # Of several ids that sanitise alike, the first keeps working, but only under its exact spelling.
    if len(ids) > 1 and (ids[0] != str(account_id).strip() or ids[0] in ids[1:]):
        raise _alike(conn, ids[0], ids[1])
    token = _bare(matches[0][1])
    twins = [repr(entry[0]) for entry in entries if _bare(entry[1]) == token]
    if len(twins) > 1 and token not in ("", "***"):
        raise _problem(conn, f"accounts {' and '.join(twins)} have the same token, which would count a cabinet twice.")
    return token


def _entries(conn: Connection) -> list[tuple[str, str | None]]:
    """Read the ids and tokens. ``extra_dejson`` would turn a broken Extra into an empty one."""
    extra = _parse(conn, conn.extra or "", "Extra") or {}
    if not isinstance(extra, dict):
        raise _problem(conn, f"Extra must look like {_SHAPE}.")
    extra = _plain_keys(extra)
    if "accounts" not in extra:
        if any(isinstance(part, dict) and "token" in _plain_keys(part) for part in (extra, *extra.values())):
            raise _problem(conn, f"Extra has a token outside 'accounts'. It must look like {_SHAPE}.")
        for key, value in extra.items():
            if isinstance(value, list) and any(isinstance(item, dict) for item in value):
                raise _problem(conn, f"Extra lists its entries under {key!r}. It must look like {_SHAPE}.")
    accounts = extra.get("accounts")
    if isinstance(accounts, str):  # A connection URI can only hold text.
        accounts = _parse(conn, accounts, "'accounts' in Extra")
    if accounts is not None and not isinstance(accounts, list):
        raise _problem(conn, f"'accounts' in Extra must be a list, as in {_SHAPE}.")
    return [_entry(conn, number, item) for number, item in enumerate(accounts or [], 1)]


def _entry(conn: Connection, number: int, item: object) -> tuple[str, str | None]:
    fields = _plain_keys(item) if isinstance(item, dict) else {}
    account_id, token = fields.get("id"), fields.get("token")
    if type(account_id) not in (str, int) or not str(account_id).strip():
        raise _problem(conn, f"entry {number} of 'accounts' needs an 'id', text or a whole number: {_SHAPE}.")
    if token is not None and type(token) not in (str, int):
        raise _problem(conn, f"entry {number} of 'accounts' has a 'token' that is not text.")
    return str(account_id).strip(), None if token is None else str(token)


def _parse(conn: Connection, text: str, what: str) -> Any:
    try:
        return json.loads(text.strip() or "null")
    except json.JSONDecodeError as error:
        raise _problem(conn, f"{what} is not valid JSON: {error}.") from None


def _plain_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def _alike(conn: Connection, first: str, second: str) -> AirflowFailException:
    clash = f"accounts {first!r} and {second!r} both become {sanitize_id(first)!r} in paths and tables"
    return _problem(conn, f"{clash}. Give one of them another id in Extra.")


def _problem(conn: Connection, text: str) -> AirflowFailException:
    return AirflowFailException(f"Connection {conn.conn_id!r}: {text}")
