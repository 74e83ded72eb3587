"""What a collector task has done so far. It is carried from one round of a watch to the next."""

from datetime import datetime

import msgspec

from dagrun_proxy.engine.report import Report
from dagrun_proxy.models import Problem

_WRITES = ("created", "synthetic_created", "replaced", "withdrawn", "mirrored", "repaired")


class Tally(msgspec.Struct):
    """Counts of writes are summed over the rounds. The other counts are those of the first round.

    Attributes:
        problems: The latest round's. An earlier round's problem held its alias's mark, so it has been tried again.
        unread: The aliases of which the latest round could read nothing.
        resync_problems: The latest resync's.
        resync_began: When this task last tried a resync.
    """

    counts: dict[str, int] = {}
    problems: list[Problem] = []
    unread: set[str] = set()
    resync_problems: list[Problem] = []
    resync_began: datetime | None = None

    @property
    def all_problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.problems + self.resync_problems))

    def add_round(self, report: Report) -> None:
        self.problems = report.problems
        self.unread = report.reading.unread_aliases
        if not self.counts:
            self.counts = {**report.counts, "resynced": 0}
            return
        for name in _WRITES:
            self.counts[name] += report.counts[name]

    def begin_resync(self, now: datetime) -> None:
        self.resync_began = now
        self.resync_problems = []

    def add_resync_slice(self, report: Report) -> None:
        self.counts["resynced"] += report.writes
        self.resync_problems = self.resync_problems + report.problems

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> "Tally":
        return msgspec.json.decode(text, type=cls)
