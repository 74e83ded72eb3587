"""One ClickHouse client, shared by a task's threads. Rows travel as JSON in both directions."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from string import Template
from typing import Any

import msgspec
from clickhouse_connect.driver.exceptions import OperationalError

from ...api.privacy import safe_text
from ...collection.destination import DestinationClosedError

Row = dict[str, Any]

# What a load relies on, whatever the defaults of the server or the user.
_FOR_READING = {"date_time_output_format": "iso", "output_format_json_quote_64bit_integers": 0}
_FOR_WRITING = {
    "async_insert": 0,  # A green task means that its rows are stored.
    "date_time_input_format": "best_effort",
    "input_format_parallel_parsing": 0,  # It limits the size of a row, and ours hold a whole day.
}
_DECODER = msgspec.json.Decoder(float_hook=Decimal)


class Session:
    """Runs statements in which ``$name`` is a table and ``{name:Type}`` is a value."""

    def __init__(self, client: Any, tables: Mapping[str, str]) -> None:
        self._client = client
        self._tables = tables
        self._lock = threading.Lock()  # ClickHouse refuses a second query in a session that is running one.

    def select(self, statement: str, **values: object) -> list[Row]:
        with self._turn():
            answer = self._client.raw_query(self.spelled_out(statement), values, _FOR_READING, "JSONEachRow")
        return _DECODER.decode_lines(answer)

    def run(self, statement: str) -> None:
        with self._turn():
            self._client.command(self.spelled_out(statement))

    def insert(self, role: str, rows: Iterable[Mapping[str, object]]) -> None:
        lines = msgspec.json.Encoder(decimal_format="number").encode_lines(rows)
        if not lines:
            return
        with self._turn():
            self._client.raw_insert(self._tables[role], insert_block=lines, settings=_FOR_WRITING, fmt="JSONEachRow")

    def spelled_out(self, statement: str) -> str:
        return Template(statement).substitute(self._tables)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OperationalError as error:
                raise DestinationClosedError(f"The connection to ClickHouse was lost: {safe_text(error)}") from None
