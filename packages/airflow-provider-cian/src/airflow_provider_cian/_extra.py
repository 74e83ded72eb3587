"""Cian's part of a connection's Extra, as people type it. ``accounts`` is its public face."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ._compat import AirflowFailException, Connection
from ._http import read_extra

SHAPE = '{"accounts": [{"id": "111", "token": "..."}]}'
FORM_MASK = "***"  # What Airflow's form shows, and may save, in place of a secret.

_HEADER_PREFIX = re.compile(r"^(authorization:\s*)?bearer(\s+|$)", re.IGNORECASE)
_QUOTES = "\"'"


@dataclass(frozen=True)
class Entry:
    """One item of ``accounts``. A missing token is empty."""

    id: str
    token: str = field(repr=False)


def problem(conn: Connection, text: str) -> AirflowFailException:
    return AirflowFailException(f"Connection {conn.conn_id!r}: {text}")


def bare_token(pasted: str | None) -> str:
    """Remove what gets copied along with a token: spaces, quotes and ``Bearer``."""
    text = (pasted or "").strip().strip(_QUOTES)
    return _HEADER_PREFIX.sub("", text).strip(_QUOTES)


def read_settings(conn: Connection) -> dict[str, Any]:
    """The Extra, with its keys in lower case."""
    try:
        return _with_plain_keys(read_extra(conn))
    except ValueError as error:
        raise problem(conn, f"{error}. It must look like {SHAPE}.") from None


def read_entries(conn: Connection) -> list[Entry]:
    settings = read_settings(conn)
    if "accounts" not in settings:
        _check_no_stray_accounts(conn, settings)
    accounts = settings.get("accounts")
    if isinstance(accounts, str):  # A connection URI can only hold text.
        accounts = _parse_accounts(conn, accounts)
    if accounts is None:
        return []
    if not isinstance(accounts, list):
        raise problem(conn, f"'accounts' in Extra must be a list, as in {SHAPE}.")
    return [_read_entry(conn, number, item) for number, item in enumerate(accounts, 1)]


def _check_no_stray_accounts(conn: Connection, settings: dict[str, Any]) -> None:
    """A misspelt or forgotten ``accounts`` must not read as "no cabinets"."""
    for part in (settings, *settings.values()):
        if "token" in _with_plain_keys(part):
            raise problem(conn, f"Extra has a token outside 'accounts'. It must look like {SHAPE}.")
    for key, value in settings.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            raise problem(conn, f"Extra lists its entries under {key!r}. It must look like {SHAPE}.")


def _parse_accounts(conn: Connection, text: str) -> object:
    try:
        return json.loads(text.strip() or "null")
    except json.JSONDecodeError as error:
        raise problem(conn, f"'accounts' in Extra is not valid JSON: {error}.") from None


def _read_entry(conn: Connection, number: int, item: object) -> Entry:
    fields = _with_plain_keys(item)
    account_id = fields.get("id")
    if type(account_id) not in (str, int) or not str(account_id).strip():
        raise problem(conn, f"entry {number} of 'accounts' needs an 'id', text or a whole number: {SHAPE}.")
    token = fields.get("token")
    if token is None:
        token = ""
    if type(token) not in (str, int):
        raise problem(conn, f"entry {number} of 'accounts' has a 'token' that is not text.")
    return Entry(str(account_id).strip(), bare_token(str(token)))


def _with_plain_keys(part: object) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    return {key.strip().lower(): value for key, value in part.items()}
