"""Tells when a cabinet has been given another cabinet's token, which would put records in the wrong folder."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from ..._compat import AirflowFailException
from ...collection.days import DayRange
from ...collection.destination import Cabinet
from ...collection.source import Source
from ...schema import Batch
from .folder import Folder
from .owners import OWNERS_FOLDER

# No cabinet or run folder has a dot in its name.
MARKER = f"{OWNERS_FOLDER}/cabinets.tokens"
SAMPLE_RECORDS = 20


class Sample(msgspec.Struct):
    """What a cabinet's token answered for one day. It holds only hashes, since it outlives the files."""

    token: str
    day: str
    records: list[str]


class TokenCheck:
    """One task's use of the marker, which has a sample for each cabinet."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._to_sample: set[Cabinet] = set()

    def check(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> None:
        """Refuse a changed token that brings back another cabinet's records, and none of its own."""
        others = self._read()
        mine = others.pop(cabinet.name, None)
        is_same_token = mine is not None and mine.token == _hashed(cabinet.token_hash)
        if mine is None or not is_same_token or mine.day < day_range.first.isoformat():
            self._to_sample.add(cabinet)
        if mine is None or is_same_token or not others or _comes_back(mine, source):
            return
        for other, theirs in others.items():
            if _comes_back(theirs, source):
                raise AirflowFailException(
                    f"The token given for cabinet {cabinet.name!r} brings the records of cabinet {other!r}, so the "
                    "two may have been swapped. Nothing was written for it. Give each cabinet its own token in the "
                    f"connection. If the tokens are right now and were wrong before, delete {self._folder.url(MARKER)}."
                )

    def sampling(self, cabinet: Cabinet, day: str, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass a day's batches on, and keep a sample of the first if the cabinet needs a new one."""
        for batch in batches:
            if cabinet in self._to_sample:
                self._to_sample.discard(cabinet)
                self._note(cabinet, Sample(_hashed(cabinet.token_hash), day, _hashed_records(batch)[:SAMPLE_RECORDS]))
            yield batch

    def _note(self, cabinet: Cabinet, sample: Sample) -> None:
        """Two hosts at once may lose one of their notes, which that cabinet's next task then makes again."""
        with self._folder.locked(MARKER):
            samples = self._read() | {cabinet.name: sample}
            with self._folder.replacing(MARKER) as out:
                out.write(msgspec.json.encode(samples, order="sorted"))

    def _read(self) -> dict[str, Sample]:
        try:
            return msgspec.json.decode(self._folder.read(MARKER) or b"{}", type=dict[str, Sample])
        except msgspec.DecodeError:
            raise OSError(f"{self._folder.url(MARKER)} is not a readable marker; if that lasts, delete it") from None


def _comes_back(sample: Sample, source: Source) -> bool:
    return any(set(sample.records).intersection(_hashed_records(batch)) for batch in source.fetch(sample.day))


def _hashed_records(batch: Batch) -> list[str]:
    """A record keeps its id and time when Cian re-bills it."""
    return [_hashed(f"{record_id} {moment}") for record_id, moment in zip(batch["id"], batch["datetime"], strict=True)]


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
