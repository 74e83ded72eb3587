"""The destination that holds days until all have come: they arrive in any order, and one file is written top down."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from ..collection.destination import DayReport, Destination, Receipt
from ..collection.phones import PhonePolicy
from ..schema import Batch


class Spool(Destination):
    """Keeps batches in ``file``. A day's receipt holds the offset and size of each of its batches."""

    def __init__(self, file: IO[bytes], phones: PhonePolicy) -> None:
        self.key = None
        self.phones = phones
        self._file = file
        self._lock = threading.Lock()

    def write(self, report: DayReport) -> list[tuple[int, int]]:
        places = []
        for batch in report.with_constant("account_id", report.cabinet.name):
            data = msgspec.json.encode(batch)
            with self._lock:
                places.append((self._file.tell(), len(data)))
                self._file.write(data)
        return places

    def read_by_day(self, receipts: Sequence[Receipt]) -> Iterator[Batch]:
        for receipt in sorted(receipts, key=lambda receipt: receipt.date):
            for offset, size in receipt.result:
                self._file.seek(offset)
                yield msgspec.json.decode(self._file.read(size))
