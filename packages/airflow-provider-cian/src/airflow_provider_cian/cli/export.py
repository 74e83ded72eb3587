"""``airflow-cian export``."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TextIO

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from .._compat import AirflowFailException, require_extra
from ..collection.cabinets import every_cabinet, listed_cabinets
from ..collection.collector import collect
from ..collection.days import DayRange, days_between
from ..collection.destination import Destination, Receipt
from ..collection.phones import PhonePolicy
from ..collection.run_info import RunInfo
from ..destinations.files.folder import open_folder
from ..hooks import CianHook
from .arguments import FORMATS_BY_SUFFIX, WORKBOOK_SUFFIX
from .connections import cian_connection
from .flat_file import FlatFile

# It has no start, so nothing is kept for a later run.
RUN = RunInfo(dag_id="airflow-cian", run_id="export", task_id="export")


def export(args: argparse.Namespace, output: TextIO) -> int:
    """Write the file only if every day has come, since its totals would otherwise be wrong."""
    day_range = days_between(args.first, args.last, names=("--from", "--to")).without_future()
    if not day_range.days:
        raise AirflowFailException(f"The range begins on {day_range.first}, so there is nothing to export yet.")
    connection = cian_connection(args.conn_id)
    hooks = listed_cabinets(connection, args.account_id) if args.account_id else every_cabinet(connection)
    path: Path = args.output
    if path.is_dir():
        raise AirflowFailException(f"{path} is a folder.")
    write = _write_workbook if path.suffix.lower() == WORKBOOK_SUFFIX else _write_flat_file
    folder = open_folder(path.parent, "--output")
    with tempfile.TemporaryFile() as spool, folder.locked(path.name), folder.replacing(path.name) as out:
        receipts = write(args, hooks, day_range, spool, out)
    records = sum(receipt.rows for receipt in receipts)
    period = f"{day_range.first} to {day_range.last}"
    print(f"Wrote {path}: {records:,} records of {len(hooks)} cabinet(s), {period}.", file=output)
    return 0


def _write_flat_file(
    args: argparse.Namespace, hooks: Sequence[CianHook], day_range: DayRange, spool: IO[bytes], out: IO[bytes]
) -> list[Receipt]:
    file = FlatFile(spool, FORMATS_BY_SUFFIX[args.output.suffix.lower()], PhonePolicy(args.phones or "keep"))
    receipts = _collect_with_progress(hooks, day_range, file)
    file.save(out, receipts)
    return receipts


def _write_workbook(
    args: argparse.Namespace, hooks: Sequence[CianHook], day_range: DayRange, spool: IO[bytes], out: IO[bytes]
) -> list[Receipt]:
    require_extra("excel", "xlsxwriter")
    from ..destinations.workbook.sheets import write_workbook
    from ..destinations.workbook.spool import Spool

    book = Spool(spool)
    book.phones = PhonePolicy(args.phones or "mask")
    receipts = _collect_with_progress(hooks, day_range, book)
    cabinets = list(dict.fromkeys(receipt.cabinet.name for receipt in receipts))
    write_workbook(out, book.read_by_day(receipts), cabinets, day_range.days, language=args.language, show_phones=True)
    return receipts


def _collect_with_progress(hooks: Sequence[CianHook], day_range: DayRange, destination: Destination) -> list[Receipt]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("Fetching days", total=len(hooks) * len(day_range.days))
        return collect(hooks, day_range, destination, RUN, on_delivery=lambda receipt: progress.advance(bar))
