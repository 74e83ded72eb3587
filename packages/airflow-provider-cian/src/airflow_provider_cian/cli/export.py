"""``airflow-cian export``."""

from __future__ import annotations

import argparse
import tempfile
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import IO, TextIO

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from .._compat import AirflowFailException, require_extra
from ..collection.cabinets import every_cabinet, listed_cabinets
from ..collection.collector import collect
from ..collection.days import DayRange, days_between
from ..collection.destination import Destination, Receipt, cabinet_names
from ..collection.phones import PhonePolicy
from ..collection.run_info import RunInfo
from ..destinations.files.folder import open_folder
from ..destinations.files.formats import writer_of
from ..destinations.spool import Spool
from ..destinations.workbook.contents import Contents
from ..destinations.workbook.previous import fetch_previous
from ..destinations.workbook.spool import SheetSpool
from ..schema import layout
from .arguments import FORMATS_BY_SUFFIX, WORKBOOK_SUFFIX
from .connections import cian_connection

# It has no start, so nothing is kept for a later run.
RUN = RunInfo(dag_id="airflow-cian", run_id="export", task_id="export")


def export(args: argparse.Namespace, output: TextIO) -> int:
    """Write the file only if every day has come, since its totals would otherwise be wrong."""
    period = days_between(args.first, args.last, names=("--from", "--to")).without_future()
    if not period.days:
        raise AirflowFailException(f"The range begins on {period.first}, so there is nothing to export yet.")
    path: Path = args.output
    if path.is_dir():
        raise AirflowFailException(f"{path} is a folder.")
    job = _Export(args, period)
    write = job.write_workbook if path.suffix.lower() == WORKBOOK_SUFFIX else job.write_flat_file
    folder = open_folder(path.parent, "--output")
    with tempfile.TemporaryFile() as scratch, folder.locked(path.name), folder.replacing(path.name) as out:
        receipts = write(scratch, out)
    records = sum(receipt.rows for receipt in receipts)
    cabinets = len(cabinet_names(receipts))
    print(f"Wrote {path}: {records:,} records of {cabinets} cabinet(s), {period.first} to {period.last}.", file=output)
    return 0


class _Export:
    def __init__(self, args: argparse.Namespace, period: DayRange) -> None:
        self._args = args
        self._period = period
        self._connection = cian_connection(args.conn_id)

    def write_flat_file(self, scratch: IO[bytes], out: IO[bytes]) -> list[Receipt]:
        output_format = FORMATS_BY_SUFFIX[self._args.output.suffix.lower()]
        write = writer_of(output_format)
        spool = Spool(scratch, PhonePolicy(self._args.phones or "keep"))
        receipts = self._collect("Fetching days", self._period, spool)
        write(out, layout(add_account_id=True), spool.read_by_day(receipts))
        return receipts

    def write_workbook(self, scratch: IO[bytes], out: IO[bytes]) -> list[Receipt]:
        require_extra("excel", "xlsxwriter")
        from ..destinations.workbook.sheets import write_workbook

        fetched_at = [datetime.now(timezone.utc)]
        spool = SheetSpool(scratch, PhonePolicy(self._args.phones or "mask"))
        receipts = self._collect("Fetching days", self._period, spool)
        previous = fetch_previous(self._period, partial(self._collect, "Fetching the period before"), warn=print)
        batches = spool.read_by_day(receipts)
        contents = Contents(self._period.days, cabinet_names(receipts), batches, fetched_at, previous)
        # The phones are already in the form that was asked for.
        write_workbook(out, contents, language=self._args.language, show_phones=True)
        return receipts

    def _collect(self, title: str, period: DayRange, destination: Destination) -> list[Receipt]:
        account_ids = self._args.account_id
        hooks = listed_cabinets(self._connection, account_ids) if account_ids else every_cabinet(self._connection)
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
            bar = progress.add_task(title, total=len(hooks) * len(period.days))
            return collect(hooks, period, destination, RUN, on_delivery=lambda receipt: progress.advance(bar))
