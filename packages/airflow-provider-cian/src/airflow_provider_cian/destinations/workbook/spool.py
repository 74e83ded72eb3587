"""A spool that takes no more records than a sheet holds."""

from __future__ import annotations

from typing import IO

from ..._compat import AirflowFailException
from ...collection.destination import DayReport, DestinationClosedError
from ...collection.phones import PhonePolicy
from ..spool import Spool

MAX_ROWS = 1_048_575  # A sheet's limit, less the headings.


class SheetFullError(DestinationClosedError, AirflowFailException):
    """The range has more records than a sheet holds."""


def check_fits_a_sheet(rows: int) -> None:
    if rows > MAX_ROWS:
        raise SheetFullError(f"A sheet holds {MAX_ROWS:,} records at most. Choose a shorter range.")


class SheetSpool(Spool):
    def __init__(self, file: IO[bytes], phones: PhonePolicy) -> None:
        super().__init__(file, phones)
        self._rows = 0

    def write(self, report: DayReport) -> list[tuple[int, int]]:
        with self._lock:
            self._rows += report.rows
        check_fits_a_sheet(self._rows)
        return super().write(report)
