"""One connection to PostgreSQL, through psycopg 2 or 3, shared by a task's threads."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

from ...api.privacy import safe_text
from ...collection.destination import DestinationClosedError

LOCK_WAIT_SECONDS = 120.0
LOCK_NOT_AVAILABLE = "55P03"
CANCEL_ATTEMPTS = 10


@cache
def sql_file(name: str) -> str:
    """The text of ``sql/<name>.sql``."""
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def sqlstate_of(error: Exception) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


class Transaction:
    """Runs statements in which ``{name}`` is a table or a piece of SQL, and ``%(name)s`` is a value."""

    def __init__(self, cursor: Any, pieces: Mapping[str, str], values: Mapping[str, object]) -> None:
        self._cursor = cursor
        self._pieces = pieces
        self._values = values

    def using(self, pieces: Mapping[str, str]) -> Transaction:
        """The same transaction, with these pieces added or replaced."""
        return Transaction(self._cursor, {**self._pieces, **pieces}, self._values)

    def about(self, **values: object) -> Transaction:
        """The same transaction, with these values for every statement."""
        return Transaction(self._cursor, self._pieces, {**self._values, **values})

    def run(self, statement: str, **values: object) -> list[Any]:
        """Run one statement, and return its rows as tuples."""
        values = {**self._values, **values}
        pieces = self._pieces
        if values:
            pieces = {name: _escape_percents(piece) for name, piece in pieces.items()}
        self._cursor.execute(statement.format_map(pieces), values or None)
        if self._cursor.description is None:
            return []
        return [_as_tuple(row) for row in self._cursor.fetchall()]

    def value(self, statement: str, **values: object) -> Any:
        """Run a query that gives one value."""
        [(value,)] = self.run(statement, **values)
        return value

    def run_script(self, script: str) -> None:
        """Run several statements that take no values."""
        self._cursor.execute(script.format_map(self._pieces))

    def copy(self, statement: str, data: bytes) -> None:
        statement = statement.format_map(self._pieces)
        if hasattr(self._cursor, "copy_expert"):  # psycopg 2
            self._cursor.copy_expert(statement, io.BytesIO(data), size=2**20)
            return
        with self._cursor.copy(statement) as copy:
            copy.write(data)


class Session:
    """Gives threads the connection, one transaction at a time.

    Nothing outlives a transaction on the server, so it works behind PgBouncer in transaction mode.
    """

    def __init__(self, connection: Any, pieces: Mapping[str, str]) -> None:
        self._connection = connection
        self._pieces = pieces
        self._lock = threading.Lock()
        self._closed_because: str | None = None
        if hasattr(connection, "prepare_threshold"):  # psycopg 3
            connection.prepare_threshold = None
        else:
            connection.set_client_encoding("UTF8")

    @contextmanager
    def transaction(self, **values: object) -> Iterator[Transaction]:
        """Commit if the block ends well. Every statement in it may use ``values``."""
        with self._lock:
            if self._closed_because:
                raise DestinationClosedError(self._closed_because)
            try:
                cursor = self._connection.cursor()
                cursor.execute(sql_file("settings").format(lock_wait_ms=round(LOCK_WAIT_SECONDS * 1000)))
                yield Transaction(cursor, self._pieces, values)
                self._connection.commit()
            except Exception as error:
                with suppress(Exception):  # On a lost connection this fails too, and would hide the cause.
                    self._connection.rollback()
                if reason := self._reason_to_stop(error):
                    self._closed_because = reason
                    raise DestinationClosedError(reason) from None
                raise

    def close(self) -> None:
        """Cancel the statement that another thread may be waiting in, as when the task times out, and disconnect."""
        self._closed_because = "The task was stopped."
        for _ in range(CANCEL_ATTEMPTS):
            if self._lock.acquire(timeout=0.2):
                self._connection.close()
                self._lock.release()
                return
            with suppress(Exception):
                self._connection.cancel()

    def _reason_to_stop(self, error: Exception) -> str | None:
        if self._connection.closed:
            return f"The connection to PostgreSQL was lost: {safe_text(error)}"
        if sqlstate_of(error) == LOCK_NOT_AVAILABLE:
            return (
                f"Gave up after waiting {LOCK_WAIT_SECONDS:g} s for a lock on {self._pieces['records']} or its "
                "companion tables in PostgreSQL. Another session holds it: look in pg_stat_activity for an open "
                "transaction or a stuck load."
            )
        return None


def _escape_percents(piece: str) -> str:
    """Given values, the driver takes every % for a placeholder, even in a table's name."""
    is_quoted_name = piece.startswith('"')
    return piece.replace("%", "%%") if is_quoted_name else piece


def _as_tuple(row: Any) -> tuple[Any, ...]:
    if isinstance(row, dict):  # The connection's Extra may ask for rows as dicts.
        return tuple(row.values())
    return tuple(row)
