"""The days that a task has delivered, noted so that its retry can skip them."""

from __future__ import annotations

import msgspec

from ..api.state import SharedValue
from .destination import Receipt
from .run_info import RunInfo


class _Note(msgspec.Struct):
    try_number: int
    receipt: Receipt


class Progress:
    """One task's notes on one cabinet. ``subject`` says what was collected and where it went."""

    def __init__(self, run: RunInfo, subject: object) -> None:
        self._run = run
        self._key = (run.key, run.task_id, run.map_index, subject)

    def recall(self, day: str) -> Receipt | None:
        note: _Note | None = self._file(day).get(_Note)
        if note is None:
            return None
        if note.try_number < self._run.try_number - 1:
            return None  # A try in between ran on another host, and may have stored something else.
        return note.receipt

    def note(self, receipt: Receipt) -> None:
        self._file(receipt.date).set(_Note(self._run.try_number, receipt))

    def forget(self, day: str) -> None:
        self._file(day).clear()

    def _file(self, day: str) -> SharedValue:
        return SharedValue("progress", self._key, day)
