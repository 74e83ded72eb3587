"""Cian's records as one Excel workbook."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from .._compat import AirflowFailException, require_extra
from ..destinations.files.folder import Folder, open_folder
from ..destinations.workbook.spool import Spool
from ..operators.base import CianRangeOperator
from ..operators.context import read_context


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
        from ..destinations.workbook.sheets import write_workbook

        run = read_context(self, context)
        day_range = self._day_range(run)
        days = day_range.without_future().days
        if not days:
            raise AirflowFailException(f"The range begins on {day_range.first}, so there is nothing to report yet.")
        folder, name = self._folder_and_name()
        with tempfile.TemporaryFile() as file:
            spool = Spool(file)
            receipts = self._collect(day_range, spool, run)
            cabinets = list(dict.fromkeys(receipt.cabinet.name for receipt in receipts))
            batches = spool.read_by_day(receipts)
            with folder.locked(name), folder.replacing(name) as out:
                write_workbook(out, batches, cabinets, days, language=self.language, show_phones=self.show_phones)
        self.log.info("Wrote %s", folder.url(name))
        return folder.url(name)

    def _folder_and_name(self) -> tuple[Folder, str]:
        path = str(self.path).strip()
        name = path.rpartition("/")[2]
        if not name.lower().endswith(".xlsx"):
            raise AirflowFailException(f"path must name a file that ends in .xlsx, not {str(self.path)!r}.")
        parent_as_text = path.removesuffix(name) or "."
        # An ObjectStoragePath's own parent keeps its connection and options.
        parent = getattr(self.path, "parent", parent_as_text)
        return open_folder(parent, "path"), name
