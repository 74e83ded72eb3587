"""One connection to PostgreSQL, through psycopg 2 or 3, shared by a task's threads."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

from ...api.privacy import without_phones
from ...collection.destination import DestinationClosedError

# Whatever the server's default, a load that waited for a day must see what it waited for.
_SETTINGS = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5min'"


@cache
def sql_file(name: str) -> str:
    """The statement in ``sql/<name>.sql``."""
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")


class Transaction:
    """Runs statements in which ``{name}`` is a table or a piece of SQL, and ``%(name)s`` is a value."""

    def __init__(self, cursor: Any, pieces: Mapping[str, str]) -> None:
        self._cursor = cursor
        self._pieces = pieces

    def run(self, statement: str, **values: object) -> list[Any]:
        """Run one statement, and return its rows as tuples."""
        escaped = {name: piece.replace("%", "%%") for name, piece in self._pieces.items()}
        self._cursor.execute(statement.format_map(escaped), values or {"unused": None})
        if self._cursor.description is None:
            return []
        return [_as_tuple(row) for row in self._cursor.fetchall()]

    def run_script(self, script: str) -> None:
        """Run several statements that take no values."""
        self._cursor.execute(script.format_map(self._pieces))

    def copy(self, statement: str, data: bytes) -> None:
        statement = statement.format_map(self._pieces)
        if hasattr(self._cursor, "copy_expert"):  # psycopg 2
            self._cursor.copy_expert(statement, io.BytesIO(data))
            return
        with self._cursor.copy(statement) as copy:
            copy.write(data)


class Session:
    """Gives threads the connection, one transaction at a time."""

    def __init__(self, connection: Any, pieces: Mapping[str, str]) -> None:
        self._connection = connection
        self._pieces = pieces
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._lock:
            try:
                transaction = Transaction(self._connection.cursor(), self._pieces)
                transaction.run_script(_SETTINGS)
                yield transaction
                self._connection.commit()
            except Exception as error:
                with suppress(Exception):  # On a lost connection this fails too, and would hide the cause.
                    self._connection.rollback()
                if self._connection.closed:
                    cause = without_phones(str(error).partition("\n")[0])
                    raise DestinationClosedError(f"The connection to PostgreSQL was lost: {cause}") from None
                raise


def _as_tuple(row: Any) -> tuple[Any, ...]:
    if isinstance(row, dict):  # The connection's Extra may ask for rows as dicts.
        return tuple(row.values())
    return tuple(row)
