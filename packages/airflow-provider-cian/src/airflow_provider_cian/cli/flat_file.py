"""The destination that joins all days and cabinets into one JSON, CSV or Parquet file."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from .._compat import require_extra
from ..collection.destination import DayReport, Destination, Receipt
from ..collection.phones import PhonePolicy
from ..destinations.files.formats import WRITERS
from ..schema import Batch, layout

FIELDS = layout(add_account_id=True)


class FlatFile(Destination):
    """Days arrive in any order, so they wait in ``spool``. A day's receipt says where its batches are."""

    def __init__(self, spool: IO[bytes], output_format: str, phones: PhonePolicy) -> None:
        if output_format == "parquet":
            require_extra("parquet", "pyarrow.parquet")
        self.key = None
        self.phones = phones
        self._spool = spool
        self._format = output_format
        self._lock = threading.Lock()

    def write(self, report: DayReport) -> list[tuple[int, int]]:
        places = []
        for batch in report.with_constant("account_id", report.cabinet.name):
            data = msgspec.json.encode(batch)
            with self._lock:
                places.append((self._spool.tell(), len(data)))
                self._spool.write(data)
        return places

    def save(self, out: IO[bytes], receipts: Sequence[Receipt]) -> None:
        batches = self._batches(receipts)
        if self._format == "parquet" and not any(receipt.rows for receipt in receipts):
            batches = iter([{field.name: [] for field in FIELDS}])  # The file takes its columns from a batch.
        WRITERS[self._format](out, FIELDS, batches)

    def _batches(self, receipts: Sequence[Receipt]) -> Iterator[Batch]:
        for receipt in sorted(receipts, key=lambda receipt: receipt.date):
            for offset, size in receipt.result:
                self._spool.seek(offset)
                yield msgspec.json.decode(self._spool.read(size))
