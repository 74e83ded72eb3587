"""What a destination may ask before it believes a cabinet's days."""

from __future__ import annotations

from collections.abc import Iterator

from ..accounts import every_account_id, label_of
from ..api.records import RecordReader
from ..hooks import CianHook
from ..schema import Batch


class Source:
    def __init__(self, hook: CianHook, reader: RecordReader) -> None:
        self._hook = hook
        self._reader = reader

    def fetch(self, day: str) -> Iterator[Batch]:
        """One of the cabinet's days, without the fields that we add."""
        return self._reader.batches(self._hook.get_raw_reports(day))

    def names_in_connection(self) -> set[str]:
        """The names of all the cabinets that the connection has now, whether or not this task collects them."""
        connection = self._hook.connection
        labels = [label_of(connection, account_id) for account_id in every_account_id(connection)]
        return {label or self._hook.cian_conn_id for label in labels}
