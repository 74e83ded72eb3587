"""Connections, for a command that runs outside any task and perhaps without Airflow's database."""

from __future__ import annotations

import os

from .._compat import AirflowFailException, AirflowNotFoundException, Connection
from .._extra import bare_token, read_entries
from ..hooks import CianHook


def cian_connection(conn_id: str | None) -> Connection:
    """A connection that was asked for by name never falls back to ``CIAN_TOKEN``, which may be another cabinet's."""
    if conn_id is not None:
        return named_connection(conn_id, "Check --conn-id.")
    token = bare_token(os.environ.get("CIAN_TOKEN"))
    try:
        connection = CianHook.get_connection(CianHook.default_conn_name)
    except AirflowNotFoundException:
        return _connection_with(token)
    if token and token not in _tokens_in(connection):
        raise AirflowFailException(
            f"CIAN_TOKEN holds a token that connection {connection.conn_id!r} does not have, so it is not clear which "
            f"you mean. To use the connection, unset CIAN_TOKEN. To use the token, put it there."
        )
    return connection


def _tokens_in(connection: Connection) -> set[str]:
    return {bare_token(connection.password), *(entry.token for entry in read_entries(connection))}


def _connection_with(token: str) -> Connection:
    if not token:
        raise AirflowFailException(
            f"Airflow has no connection {CianHook.default_conn_name!r}. Name another with --conn-id, "
            "or put a cabinet's token in the environment variable CIAN_TOKEN."
        )
    host = os.environ.get("CIAN_HOST")
    return Connection(conn_id="CIAN_TOKEN", conn_type="cian", host=host, login="cian", password=token)


def named_connection(conn_id: str, advice: str) -> Connection:
    try:
        return CianHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise AirflowFailException(f"Airflow has no connection {conn_id!r}, or cannot read it. {advice}") from None
