"""Cian's records as one Excel workbook."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import msgspec

from .._compat import AirflowFailException, require_extra
from ..collect import DayReport, DestinationClosedError, Receipt
from ..operators.base import CianRangeOperator
from ..schema import Batch
from ..storage import Folder

MAX_ROWS = 1_048_575  # A sheet's limit, less the headings.


class SheetFullError(DestinationClosedError, AirflowFailException):
    """The range has more records than a sheet holds."""


class CianToExcelOperator(CianRangeOperator):
    """Write a workbook: a summary by cabinet and building, a chart of daily spend, and the records.

    The task returns the workbook's path. If any day fails, no workbook is written, since its totals would be
    wrong. It needs the ``excel`` extra, and takes the parameters of ``CianRangeOperator``, and these:

    Args:
        path: Where to write the ``.xlsx`` file, locally or in object storage. Templated.
        language: ``ru`` or ``en``, for the headings.
        show_phones: Write phone numbers in full. By default only their last four digits show.
    """

    template_fields: Sequence[str] = (*CianRangeOperator.template_fields, "path")

    def __init__(
        self, *, path: str | os.PathLike[str], language: str = "ru", show_phones: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.language = language.strip().lower()
        self.show_phones = show_phones
        if self.language not in ("ru", "en"):
            raise ValueError(f"language must be 'ru' or 'en', not {language!r}.")
        if not isinstance(show_phones, bool):  # The text "false" would reveal them.
            raise ValueError(f"show_phones must be True or False, not {show_phones!r}.")

    def execute(self, context: Mapping[str, Any]) -> str:
        require_extra("excel", "xlsxwriter")
        from ..workbook import write_workbook

        days = self._days(context)
        parent, slash, name = str(self.path).strip().rpartition("/")
        if not name.lower().endswith(".xlsx"):
            raise AirflowFailException(f"path must name a file that ends in .xlsx, not {str(self.path)!r}.")
        folder = Folder(getattr(self.path, "parent", parent + slash or "."), "path")
        with tempfile.TemporaryFile() as file:
            spool = _Spool(file)
            receipts = self._collect(days, spool, context)
            cabinets = list(dict.fromkeys(receipt.label or self.cian_conn_id for receipt in receipts))
            with folder.locked(name), folder.replacing(name) as out:
                batches = spool.read(sorted(receipts, key=lambda receipt: receipt.date))
                write_workbook(out, batches, cabinets, days, language=self.language, show_phones=self.show_phones)
        self.log.info("Wrote %s", folder.url(name))
        return folder.url(name)


class _Spool:
    """Holds days in a nameless file: they arrive in any order, and a sheet is written from top to bottom."""

    key = None

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._rows = 0
        self._lock = threading.Lock()

    def write(self, report: DayReport) -> list[tuple[int, int]]:
        with self._lock:
            self._rows += report.rows
        if self._rows > MAX_ROWS:
            raise SheetFullError(f"A sheet holds {MAX_ROWS:,} records at most. Choose a shorter range.")
        places = []
        for batch in report.with_constant("account_id", report.label or report.conn_id):
            data = msgspec.json.encode(batch)
            with self._lock:
                places.append((self._file.tell(), self._file.write(data)))
        return places

    def still_has(self, receipt: Receipt) -> bool:
        return False

    def read(self, receipts: Sequence[Receipt]) -> Iterator[Batch]:
        for receipt in receipts:
            for offset, size in receipt.result:
                self._file.seek(offset)
                yield msgspec.json.decode(self._file.read(size))
