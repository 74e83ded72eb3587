"""One file for each cabinet and day: its path, its owner, and its content."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ._compat import AirflowFailException, require_extra
from .accounts import sanitize_id
from .collect import DayReport, Receipt, run_start
from .formats import WRITERS
from .schema import layout
from .storage import Folder
from .values import read_flag

OWNERS_FOLDER = ".cian-owners"


def checked_format(output_format: str) -> str:
    name = str(output_format).strip().lower()
    if name not in WRITERS:
        raise ValueError(f"output_format must be one of {', '.join(WRITERS)}, not {output_format!r}.")
    return name


def _checked_flag(name: str, value: object) -> bool:
    try:
        return read_flag(value or False)  # From a Variable it comes as text, and "false" is true.
    except ValueError:
        raise AirflowFailException(f"{name} must be True or False, not {value!r}.") from None


class DayFiles:
    """Writes ``{base_dir}/[{cabinet}/]{run_id}/{date}.{ext}``."""

    def __init__(
        self,
        base_dir: object,
        output_format: str,
        context: Mapping[str, Any],
        *,
        add_account_id: bool,
        add_snapshot_ts: bool,
    ) -> None:
        if output_format == "parquet":
            require_extra("parquet", "pyarrow.parquet")
        self.snapshot_ts = None
        if _checked_flag("add_snapshot_ts", add_snapshot_ts) and output_format != "csv":
            if (start := run_start(context)) is None:
                raise AirflowFailException("add_snapshot_ts needs dag_run.start_date in the task's context.")
            self.snapshot_ts = start.strftime("%Y-%m-%dT%H:%M:%S")
        self._folder = Folder(base_dir, "base_dir")
        self._run = sanitize_id(context["run_id"])
        self._format = output_format
        add_account_id = _checked_flag("add_account_id", add_account_id)
        self._fields = layout(add_account_id=add_account_id, add_snapshot_ts=bool(self.snapshot_ts))
        self.key = (self._folder.url(""), output_format, [field.name for field in self._fields])

    def write(self, report: DayReport) -> str | None:
        """Return the file's path, or ``None`` for an empty day."""
        name = self._name(report.label, report.date)
        with self._folder.locked(name):
            if report.rows:
                self._claim(name, report)
                with self._folder.replacing(name) as out:
                    WRITERS[self._format](out, self._fields, report.with_constant("snapshot_ts", self.snapshot_ts))
                return self._folder.url(name)
            if self._folder.exists(name):
                self._claim(name, report)
                self._folder.remove(name)
            self._folder.remove_drafts(name)
        return None

    def still_has(self, receipt: Receipt) -> bool:
        return not receipt.rows or self._folder.exists(self._name(receipt.label, receipt.date))

    def _name(self, label: str | None, day: str) -> str:
        return "/".join(filter(None, (label, self._run, f"{day}.{self._format}")))

    def _claim(self, name: str, report: DayReport) -> None:
        """Record whose file this is, or refuse if it is another cabinet's."""
        marker = f"{OWNERS_FOLDER}/{name}.owner"
        mine = json.dumps({"conn_id": report.conn_id, "account_id": report.account_id}).encode()
        owner = self._folder.read(marker)
        if owner == b"":  # Its writer was killed, or met a full disk, before it wrote any data.
            self._folder.remove(marker)
        if not owner:
            self._folder.create(marker, mine)
            owner = self._folder.read(marker)
        if owner != mine:
            raise AirflowFailException(
                f"{self._folder.url(name)} belongs to another cabinet, {(owner or b'').decode(errors='replace')}. "
                f"Give connection {report.conn_id!r} a Login or account id of its own, or use another base_dir. "
                f"If it is the same cabinet under a new name, delete {self._folder.url(marker)}."
            )
