"""Cian's records as one Excel workbook."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from functools import partial
from typing import Any

from .._compat import AirflowFailException, require_extra
from ..collection.days import DayRange
from ..collection.destination import cabinet_names
from ..collection.phones import PhonePolicy
from ..collection.run_info import RunInfo
from ..destinations.files.folder import Folder, open_folder
from ..destinations.postgres.database import Database
from ..destinations.workbook.contents import Contents
from ..destinations.workbook.previous import fetch_previous, period_before
from ..destinations.workbook.spool import SheetSpool
from ..destinations.workbook.stored import StoredPeriod, choose_stored_cabinets
from ..operators.base import CianRangeOperator
from ..operators.context import read_context


class CianToExcelOperator(CianRangeOperator):
    """Write a workbook: totals by cabinet, building and day, a comparison with the period before, and the records.

    The task returns the workbook's path. If any day is missing, no workbook is written, since its totals would be
    wrong. It needs the ``excel`` extra, and takes the parameters of ``CianRangeOperator``, and these:

    Args:
        path: Where to write the ``.xlsx`` file, locally or in object storage. Templated.
        language: ``ru`` or ``en``, for the headings.
        show_phones: Write phone numbers in full. By default only their last four digits show.
        compare: Whether to compare with the previous period, whose days are then fetched too. If one fails and no
            retry can help, the workbook has no comparison, and the log says why.
        table: A table of ``CianToPostgresOperator``, to read instead of asking Cian. It adds a sheet of re-billing,
            and without ``account_ids`` takes every cabinet in the table. Templated.
        postgres_conn_id: The connection of that table. Templated.
    """

    template_fields: Sequence[str] = (*CianRangeOperator.template_fields, "path", "table", "postgres_conn_id")

    def __init__(
        self,
        *,
        path: str | os.PathLike[str],
        language: str = "ru",
        show_phones: bool = False,
        compare: bool = True,
        table: str | None = None,
        postgres_conn_id: str = "postgres_default",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.language = language.strip().lower()
        self.show_phones = show_phones
        self.compare = compare
        self.table = table
        self.postgres_conn_id = postgres_conn_id
        if self.language not in ("ru", "en"):
            raise ValueError(f"language must be 'ru' or 'en', not {language!r}.")
        for name, flag in (("show_phones", show_phones), ("compare", compare)):
            if not isinstance(flag, bool):  # The text "false" would count as true.
                raise ValueError(f"{name} must be True or False, not {flag!r}.")

    def execute(self, context: Mapping[str, Any]) -> str:
        require_extra("excel", "xlsxwriter")
        from ..destinations.workbook.sheets import write_workbook

        run = read_context(self, context)
        period = self._day_range(run).without_future()
        if not period.days:
            raise AirflowFailException(f"The range begins on {period.first}, so there is nothing to report yet.")
        folder, name = self._folder_and_name()

        source = self._from_cian(period, run) if self.table is None else self._from_table(period, self.table)
        with source as contents, folder.locked(name), folder.replacing(name) as out:
            write_workbook(out, contents, language=self.language, show_phones=self.show_phones)
        self.log.info("Wrote %s", folder.url(name))
        return folder.url(name)

    @contextmanager
    def _from_cian(self, period: DayRange, run: RunInfo) -> Iterator[Contents]:
        fetched_at = [datetime.now(timezone.utc)]
        with tempfile.TemporaryFile() as scratch:
            spool = SheetSpool(scratch, PhonePolicy())
            receipts = self._collect(period, spool, run)
            previous = None
            if self.compare:
                collect = partial(self._collect, run=run)
                previous = fetch_previous(period, collect, will_be_retried=run.has_retries_left)
            yield Contents(period.days, cabinet_names(receipts), spool.read_by_day(receipts), fetched_at, previous)

    @contextmanager
    def _from_table(self, period: DayRange, table: str) -> Iterator[Contents]:
        with closing(Database(self.postgres_conn_id, table)) as database:
            database.check_was_loaded()
            with database.turn() as db:
                cabinets = choose_stored_cabinets(db, self.account_ids)
                stored = StoredPeriod(db, database.tables, cabinets, period.days)
                stored.check_can_be_shown()
                previous = None
                if self.compare:
                    previous = StoredPeriod(db, database.tables, cabinets, period_before(period).days).tally()
                yield Contents(period.days, cabinets, stored.batches(), stored.fetched_at, previous, stored.rebilled())

    def _folder_and_name(self) -> tuple[Folder, str]:
        path = str(self.path).strip()
        name = path.rpartition("/")[2]
        if not name.lower().endswith(".xlsx"):
            raise AirflowFailException(f"path must name a file that ends in .xlsx, not {str(self.path)!r}.")
        parent_as_text = path.removesuffix(name) or "."
        # An ObjectStoragePath's own parent keeps its connection and options.
        parent = getattr(self.path, "parent", parent_as_text)
        return open_folder(parent, "path"), name
