"""The destination that writes ``{base_dir}/[{cabinet}/]{run_id}/{date}.{ext}``."""

from __future__ import annotations

from ..._compat import AirflowFailException
from ...accounts import sanitize_id
from ...collection.days import DayRange
from ...collection.destination import Cabinet, DayReport, Destination, Receipt
from ...collection.phones import PhonePolicy
from ...collection.run_info import RunInfo
from ...collection.source import Source
from ...schema import layout
from .folder import open_folder
from .formats import writer_of
from .owners import Owner, check_may_remove, claim_file
from .tokens import TokenCheck


class DayFiles(Destination):
    """One file for each cabinet-day that has records."""

    def __init__(
        self,
        base_dir: object,
        output_format: str,
        run: RunInfo,
        *,
        add_account_id: bool,
        add_snapshot_ts: bool,
        phones: PhonePolicy,
    ) -> None:
        self._write = writer_of(output_format)
        if output_format == "csv":
            add_snapshot_ts = False
        self.snapshot_ts = _snapshot_ts(run) if add_snapshot_ts else None
        self._folder = open_folder(base_dir, "base_dir")
        self._tokens = TokenCheck(self._folder)
        self._run = run
        self._format = output_format
        self._fields = layout(add_account_id=add_account_id, add_snapshot_ts=add_snapshot_ts)
        self._columns = [field.name for field in self._fields]
        self.key = (self._folder.url(""), output_format, self._columns, phones.form)
        self.phones = phones

    def begin_cabinet(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> list[str]:
        self._tokens.check(cabinet, day_range, source)
        return day_range.days

    def write(self, report: DayReport) -> str | None:
        """Return the file's path, or ``None`` for an empty day."""
        name = self._name(report.cabinet, report.date)
        with self._folder.locked(name):
            if report.rows == 0:
                self._remove(name, report.cabinet)
                return None
            claim_file(self._folder, name, self._owner(report.cabinet))
            batches = report.with_constant("snapshot_ts", self.snapshot_ts)
            with self._folder.replacing(name) as out:
                self._write(out, self._fields, self._tokens.sampling(report.cabinet, report.date, batches))
        return self._folder.url(name)

    def still_has(self, receipt: Receipt) -> bool:
        if receipt.rows == 0:
            return True
        return self._folder.exists(self._name(receipt.cabinet, receipt.date))

    def _remove(self, name: str, cabinet: Cabinet) -> None:
        if self._folder.exists(name):
            check_may_remove(self._folder, name, self._owner(cabinet))
            self._folder.remove(name)
        self._folder.remove_drafts(name)

    def _owner(self, cabinet: Cabinet) -> Owner:
        return Owner(cabinet.conn_id, cabinet.account_id, [self._run.dag_id], self._columns, self.phones.form)

    def _name(self, cabinet: Cabinet, day: str) -> str:
        parts = [cabinet.label, sanitize_id(self._run.run_id), f"{day}.{self._format}"]
        return "/".join(part for part in parts if part)


def _snapshot_ts(run: RunInfo) -> str:
    if run.started_at is None:
        raise AirflowFailException("add_snapshot_ts needs dag_run.start_date in the task's context.")
    return run.started_at.strftime("%Y-%m-%dT%H:%M:%S")
