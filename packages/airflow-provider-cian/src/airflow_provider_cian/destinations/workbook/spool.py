"""The destination that holds days until all have come: they arrive in any order, and a sheet is written top down."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from ..._compat import AirflowFailException
from ...collection.destination import DayReport, Destination, DestinationClosedError, Receipt
from ...schema import Batch

MAX_ROWS = 1_048_575  # A sheet's limit, less the headings.


class SheetFullError(DestinationClosedError, AirflowFailException):
    """The range has more records than a sheet holds."""


def check_fits_a_sheet(rows: int) -> None:
    if rows > MAX_ROWS:
        raise SheetFullError(f"A sheet holds {MAX_ROWS:,} records at most. Choose a shorter range.")


class Spool(Destination):
    """Keeps batches in ``file``. A day's receipt holds the offset and size of each of its batches."""

    def __init__(self, file: IO[bytes]) -> None:
        self.key = None
        self._file = file
        self._rows = 0
        self._lock = threading.Lock()

    def write(self, report: DayReport) -> list[tuple[int, int]]:
        with self._lock:
            self._rows += report.rows
        check_fits_a_sheet(self._rows)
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
