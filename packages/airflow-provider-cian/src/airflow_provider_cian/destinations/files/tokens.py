"""Tells when a cabinet has been given another cabinet's token, which would put records in the wrong folder."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Iterator

import msgspec

from ..._compat import AirflowException, AirflowFailException
from ...collection.days import DayRange
from ...collection.destination import Cabinet
from ...collection.source import Source
from ...schema import Batch
from .folder import Folder
from .owners import OWNERS_FOLDER

log = logging.getLogger(__name__)

SAMPLES_FOLDER = f"{OWNERS_FOLDER}/.tokens"  # No cabinet or run folder has a dot in its name.
SAMPLE_RECORDS = 20


class Sample(msgspec.Struct):
    """What a cabinet's token answered for one day. Token and records are hashed, since it outlives the files."""

    conn_id: str
    cabinet: str
    token: str
    day: str
    records: list[str]


class TokenCheck:
    """One task's use of the samples. Each cabinet has one, in a file of its own."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._to_sample: set[Cabinet] = set()

    def check(self, cabinet: Cabinet, day_range: DayRange, source: Source) -> None:
        """Refuse a token that is new to this cabinet, and is shown to be another's."""
        mine = self._read(_sample_name(cabinet))
        if mine is None:
            self._check_first_token(cabinet, source)
        elif mine.token != _token_of(cabinet):
            self._check_changed_token(cabinet, mine, source)
        elif mine.day >= day_range.first.isoformat():
            return  # The sample is recent enough.
        self._to_sample.add(cabinet)

    def sampling(self, cabinet: Cabinet, day: str, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass a day's batches on, and keep a sample of the first if the cabinet needs a new one."""
        for batch in batches:
            if cabinet in self._to_sample:
                self._to_sample.discard(cabinet)
                records = _hashed_records(batch)[:SAMPLE_RECORDS]
                self._save(cabinet, Sample(cabinet.conn_id, cabinet.name, _token_of(cabinet), day, records))
            yield batch

    def _check_first_token(self, cabinet: Cabinet, source: Source) -> None:
        """A renamed cabinet keeps its token too, but then its old name has left the connection."""
        others = self._others(cabinet)
        for other in others:
            had_this_token = (other.conn_id, other.token) == (cabinet.conn_id, _token_of(cabinet))
            if had_this_token and {cabinet.name, other.cabinet} <= source.names_in_connection():
                raise self._swapped(cabinet, other)
        if others:  # This cabinet may never have a record to sample, and yet be given another's token.
            self._save(cabinet, Sample(cabinet.conn_id, cabinet.name, _token_of(cabinet), day="", records=[]))

    def _check_changed_token(self, cabinet: Cabinet, mine: Sample, source: Source) -> None:
        others = self._others(cabinet)
        if not others or self._comes_back(mine, source):
            return
        for other in others:
            if other.token == _token_of(cabinet) or self._comes_back(other, source):
                raise self._swapped(cabinet, other)

    def _comes_back(self, sample: Sample, source: Source) -> bool:
        if not sample.records:
            return False
        try:
            return any(set(sample.records).intersection(_hashed_records(batch)) for batch in source.fetch(sample.day))
        except AirflowFailException:
            raise
        except AirflowException as error:
            raise AirflowException(
                f"The token has changed, and {sample.day} could not be fetched to check it: {error} "
                f"If that lasts and the token is right, delete {self._folder.url(SAMPLES_FOLDER)}."
            ) from None

    def _swapped(self, cabinet: Cabinet, other: Sample) -> AirflowFailException:
        return AirflowFailException(
            f"The token given for cabinet {cabinet.name!r} belongs to cabinet {other.cabinet!r}, so the two may have "
            "been swapped. Nothing was written for it. Give each cabinet its own token in the connection. If the "
            f"tokens are right now and were wrong before, delete {self._folder.url(SAMPLES_FOLDER)}."
        )

    def _others(self, cabinet: Cabinet) -> list[Sample]:
        samples = map(self._read, self._folder.names_in(SAMPLES_FOLDER))
        return [sample for sample in samples if sample is not None and sample.cabinet != cabinet.name]

    def _read(self, name: str) -> Sample | None:
        try:
            return msgspec.json.decode(self._folder.read(name) or b"", type=Sample)
        except (msgspec.DecodeError, PermissionError):  # It is absent, damaged, or another OS user's.
            return None

    def _save(self, cabinet: Cabinet, sample: Sample) -> None:
        name = _sample_name(cabinet)
        try:
            with self._folder.locked(name), self._folder.replacing(name) as out:
                out.write(msgspec.json.encode(sample))
        except OSError as error:  # As when another host has just saved its own, which serves as well.
            log.info("This task's sample of cabinet %r was not kept: %s", cabinet.name, error)


def _sample_name(cabinet: Cabinet) -> str:
    return f"{SAMPLES_FOLDER}/{_hashed(cabinet.name)}"


def _token_of(cabinet: Cabinet) -> str:
    return _hashed(cabinet.token_hash)


def _hashed_records(batch: Batch) -> list[str]:
    """A record keeps its id and time when Cian re-bills it."""
    return [_hashed(f"{record_id} {moment}") for record_id, moment in zip(batch["id"], batch["datetime"], strict=True)]


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
