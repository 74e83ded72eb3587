"""One set of tables behind an Airflow connection, as a load and the command both open it."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ..._compat import AirflowFailException, require_extra
from .columns import PIECES
from .reports import create_reports
from .session import Session, Transaction
from .tables import Tables, exists, prepare_tables, take_turn


class Database:
    """Making one connects. Close it afterwards."""

    def __init__(self, conn_id: str, table: str) -> None:
        require_extra("postgres", "airflow.providers.postgres.hooks.postgres")
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        self.conn_id = conn_id
        self.tables = Tables(table)
        self.session = Session(PostgresHook(postgres_conn_id=conn_id).get_conn(), self.tables.by_role | PIECES)

    def prepare(self) -> None:
        """Create or upgrade the tables and their reports."""
        # In a thread, because a task's timeout cannot interrupt the main thread while psycopg 2 waits for a lock.
        thread = ThreadPoolExecutor(1)
        prepared = thread.submit(self._prepare)
        thread.shutdown(wait=False)
        prepared.result()

    def check_was_loaded(self) -> None:
        """Refuse a misspelt table, which ``prepare`` would create."""
        with self.session.transaction() as db:
            if not exists(db, self.tables.by_role["ledger"]):
                raise AirflowFailException(
                    f"No load has written to {self.tables.by_role['records']} on connection {self.conn_id!r}."
                )

    @contextmanager
    def turn(self, **values: object) -> Iterator[Transaction]:
        """A transaction during which other loads of these tables wait."""
        with self.session.transaction(**values) as db:
            take_turn(db, self.tables)
            yield db

    def close(self) -> None:
        self.session.close()

    def _prepare(self) -> None:
        with self.session.transaction() as db:
            prepare_tables(db, self.tables)
        create_reports(self.session, self.tables)
