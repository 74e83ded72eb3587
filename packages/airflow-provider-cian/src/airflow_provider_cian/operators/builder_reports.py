"""Cian's calls and chats as one file for each cabinet and day."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._compat import AirflowFailException, BaseOperator
from .._http import parse_flag
from ..collection.collector import collect
from ..collection.days import DayRange, parse_day
from ..collection.destination import Receipt
from ..collection.phones import checked_mode, choose_policy
from ..collection.run_info import RunInfo
from ..destinations.files.day_files import DayFiles
from ..destinations.files.formats import checked_format
from ..hooks import CianHook
from .base import CianRangeOperator
from .context import read_context

DEFAULT_BASE_DIR = "/tmp/cian"


class CianBuilderReportsOperator(BaseOperator):
    """Write one cabinet's day to ``{base_dir}/[{cabinet}/]{run_id}/{date}.{ext}``.

    The task returns ``{"date", "path"}``. For an empty day it writes nothing, removes an earlier try's file,
    and returns ``None``.

    Args:
        cian_conn_id: A connection of type Cian or HTTP. Templated.
        date: The day, as ``YYYY-MM-DD``, ``DD.MM.YYYY`` or a ``date``. Templated.
        base_dir: A local folder, ``s3://conn_id@bucket/prefix``, or any ``ObjectStoragePath``. Templated.
        output_format: ``json`` (JSON Lines), ``csv`` or ``parquet``.
        account_id: An id from the connection's Extra. ``None`` takes the token in Password. Templated.
        add_snapshot_ts: Add ``snapshot_ts``, the DAG run's start in UTC, as the last field. CSV ignores it.
        add_account_id: Add ``account_id``, the cabinet's label, as the second field.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
    """

    template_fields: Sequence[str] = ("cian_conn_id", "date", "base_dir", "account_id")
    ui_color = CianRangeOperator.ui_color

    def __init__(
        self,
        *,
        cian_conn_id: str = CianHook.default_conn_name,
        date: str | datetime.date,
        base_dir: str | os.PathLike[str] = DEFAULT_BASE_DIR,
        output_format: str = "json",
        account_id: str | int | None = None,
        add_snapshot_ts: bool = False,
        add_account_id: bool = False,
        phones: str = "keep",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cian_conn_id = cian_conn_id
        self.date = date
        self.base_dir = base_dir
        self.output_format = checked_format(output_format)
        self.account_id = account_id
        self.add_snapshot_ts = add_snapshot_ts
        self.add_account_id = add_account_id
        self.phones = checked_mode(phones)

    def execute(self, context: Mapping[str, Any]) -> dict[str, str] | None:
        run = read_context(self, context)
        day = parse_day(self.date, "date")
        hook = CianHook(self.cian_conn_id, self.account_id)
        receipts = collect([hook], DayRange(day, day), _files(self, run), run, resume=False)
        for receipt in receipts:
            if receipt.rows:
                return {"date": receipt.date, "path": receipt.result}
        return None


class CianBuilderReportsRangeOperator(CianRangeOperator):
    """Write many days of many cabinets in one task, to the same files as ``CianBuilderReportsOperator``.

    The task returns a list of ``{"date", "path", "account_id", "rows"}``, and pushes the days without records
    to the XCom key ``empty_days`` as ``{"date", "account_id"}``. A retry on the same host fetches only what is
    missing. A task that fails in part first pushes both lists for the days that it did deliver.
    It takes the parameters of ``CianRangeOperator``, and these:

    Args:
        base_dir: A local folder, ``s3://conn_id@bucket/prefix``, or any ``ObjectStoragePath``. Templated.
        output_format: ``json`` (JSON Lines), ``csv`` or ``parquet``.
        add_snapshot_ts: Add ``snapshot_ts``, the DAG run's start in UTC, as the last field, and push it to the
            XCom key of that name. CSV ignores it.
        add_account_id: Add ``account_id``, the cabinet's label, as the second field.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
    """

    template_fields: Sequence[str] = (*CianRangeOperator.template_fields, "base_dir")

    def __init__(
        self,
        *,
        base_dir: str | os.PathLike[str] = DEFAULT_BASE_DIR,
        output_format: str = "json",
        add_snapshot_ts: bool = False,
        add_account_id: bool = False,
        phones: str = "keep",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.base_dir = base_dir
        self.output_format = checked_format(output_format)
        self.add_snapshot_ts = add_snapshot_ts
        self.add_account_id = add_account_id
        self.phones = checked_mode(phones)

    def execute(self, context: Mapping[str, Any]) -> list[dict[str, Any]]:
        run = read_context(self, context)
        day_range = self._day_range(run)
        files = _files(self, run)

        def push_what_was_delivered(receipts: list[Receipt]) -> None:
            self._push(context, "return_value", self._publish(context, files, receipts))

        receipts = self._collect(day_range, files, run, before_failing=push_what_was_delivered)
        return self._publish(context, files, receipts)

    def _publish(self, context: Mapping[str, Any], files: DayFiles, receipts: list[Receipt]) -> list[dict[str, Any]]:
        """Push the XComs that go beside the task's result, and return that result."""
        self._push(context, "empty_days", [_empty_day(receipt) for receipt in receipts if receipt.rows == 0])
        if files.snapshot_ts:
            self._push(context, "snapshot_ts", files.snapshot_ts)
        return [_written_day(receipt) for receipt in receipts if receipt.rows]


def _empty_day(receipt: Receipt) -> dict[str, Any]:
    return {"date": receipt.date, "account_id": receipt.cabinet.label}


def _written_day(receipt: Receipt) -> dict[str, Any]:
    return {"date": receipt.date, "path": receipt.result, "account_id": receipt.cabinet.label, "rows": receipt.rows}


def _files(task: CianBuilderReportsOperator | CianBuilderReportsRangeOperator, run: RunInfo) -> DayFiles:
    return DayFiles(
        task.base_dir,
        task.output_format,
        run,
        add_account_id=_checked_flag(task.add_account_id, "add_account_id"),
        add_snapshot_ts=_checked_flag(task.add_snapshot_ts, "add_snapshot_ts"),
        phones=choose_policy(task.phones, task.cian_conn_id),
    )


def _checked_flag(value: object, name: str) -> bool:
    """A flag from a Variable comes as text, and Python would take "false" for true."""
    flag = parse_flag(value or False)
    if flag is None:
        raise AirflowFailException(f"{name} must be True or False, not {value!r}.")
    return flag
