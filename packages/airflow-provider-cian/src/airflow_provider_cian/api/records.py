"""From undecoded records to clean columns.

A batch is first decoded strictly, which is fast. If anything in it is unusual, it is read again value by value.
"""

from __future__ import annotations

import json
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from .. import schema
from . import values
from .privacy import without_phones

log = logging.getLogger(__name__)

# Records stay slices of the answer until their batch is due, so a day takes little more memory than its bytes.
BATCH_ROWS = 500
MAX_UNKNOWN_KEYS = 50


class _Reading(NamedTuple):
    clean_type: Any
    """The type of a value that needs no cleaning."""
    read: Callable[[object], object]
    """Cleans any other value."""
    expected: str
    """What an error says that the value should be."""


_Id = int | Annotated[str, msgspec.Meta(min_length=1)]
_Integer = Annotated[int, msgspec.Meta(ge=-values.MAX_INTEGER, le=values.MAX_INTEGER)]
_READINGS = {
    schema.ID: _Reading(_Id, values.read_id, "text or an exact whole number"),
    schema.MOMENT: _Reading(str, values.read_moment, "a date with a time"),
    schema.TEXT: _Reading(str | None, values.read_text, "text"),
    schema.PHONE: _Reading(str | None, values.read_text, "text"),
    schema.INTEGER: _Reading(_Integer | None, values.read_integer, "an exact whole number of up to 64 bits"),
    schema.MONEY: _Reading(int | float | None, values.read_number, "a number"),
    schema.FLAG: _Reading(bool | None, values.read_flag, "true or false"),
}
_REQUIRED_KINDS = (schema.ID, schema.MOMENT)
_TEXT_KINDS = (schema.TEXT, schema.PHONE)
_FIELDS_BY_KEY = {field.key: field for field in schema.RECORD if field.key}
_KEYS_BY_LOWER_CASE = {key.lower(): key for key in _FIELDS_BY_KEY}


class RecordError(Exception):
    """A record is not what Cian documents. The message quotes no value, which could be a phone number."""


class RecordReader:
    """Decodes records, and logs each key that it does not know once. Threads may share one."""

    def __init__(self) -> None:
        self._unknown_keys: set[str] = set()
        self._lock = threading.Lock()
        self._decode = _strict_decoder(self._unknown_keys)

    def batches(self, records: Sequence[msgspec.Raw]) -> Iterator[schema.Batch]:
        """Yield the columns that come from Cian, and ``is_targeted``."""
        for start in range(0, len(records), BATCH_ROWS):
            chunk = records[start : start + BATCH_ROWS]
            try:
                batch = self._read_strictly(chunk)
            except (msgspec.DecodeError, ValueError):
                batch = self._read_carefully(chunk, first_number=start + 1)
            batch["is_targeted"] = [price is not None and price > 0 for price in batch["billing_price"]]
            yield batch

    def _read_strictly(self, records: Sequence[msgspec.Raw]) -> schema.Batch:
        decoded = map(self._decode, records)
        batch = _as_columns(map(msgspec.structs.astuple, decoded))
        batch["datetime"] = values.read_moments(batch["datetime"])
        return batch

    def _read_carefully(self, records: Sequence[msgspec.Raw], first_number: int) -> schema.Batch:
        rows = []
        for number, raw in enumerate(records, first_number):
            record = self._with_known_keys(_parse_object(raw, number))
            rows.append(_read_row(record, number))
        return _as_columns(rows)

    def _with_known_keys(self, record: dict[str, Any]) -> dict[str, Any]:
        """Respell keys such as ``billing_price``, which would otherwise read as a null price."""
        known = {}
        for key, value in record.items():
            if key in _FIELDS_BY_KEY:
                known[key] = value
                continue
            letters = re.sub(r"[\W_]", "", key).lower()
            if letters in _KEYS_BY_LOWER_CASE:
                known.setdefault(_KEYS_BY_LOWER_CASE[letters], value)
            else:
                self._note_unknown(key)
        return known

    def _note_unknown(self, key: str) -> None:
        with self._lock:
            if key in self._unknown_keys or len(self._unknown_keys) >= MAX_UNKNOWN_KEYS:
                return
            self._unknown_keys.add(key)
            log.warning("Cian's records have a key that is not collected: %s", _key_for_log(key))
            self._decode = _strict_decoder(self._unknown_keys)


def _strict_decoder(keys_to_skip: set[str]) -> Callable[[msgspec.Raw], Any]:
    """Make a decoder that raises for a record that needs cleaning or has a new key."""
    attributes: list[Any] = []
    keys = {}
    for key, field in _FIELDS_BY_KEY.items():
        default = msgspec.NODEFAULT if field.kind in _REQUIRED_KINDS else None
        attributes.append((field.name, _READINGS[field.kind].clean_type, default))
        keys[field.name] = key
    for number, key in enumerate(filter(str.isidentifier, keys_to_skip)):
        attributes.append((f"skipped_{number}", Any, None))
        keys[f"skipped_{number}"] = key
    record = msgspec.defstruct("Record", attributes, rename=keys, kw_only=True, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(record).decode


def _parse_object(raw: msgspec.Raw, number: int) -> dict[str, Any]:
    try:
        record = json.loads(bytes(raw))
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise RecordError(f"record {number} is not a readable JSON object")
    return record


def _read_row(record: dict[str, Any], number: int) -> list[object]:
    row: list[object] = []
    for key, field in _FIELDS_BY_KEY.items():
        value = record.get(key)
        try:
            row.append(_read_value(value, field.kind))
        except ValueError:
            problem = "is missing" if value is None else f"is not {_READINGS[field.kind].expected}"
            raise RecordError(f"{_record_for_log(number, row)}: {key!r} {problem}") from None
    return row


def _read_value(value: object, kind: schema.Kind) -> object:
    if value == "" and kind not in _TEXT_KINDS:
        value = None
    if value is not None:
        return _READINGS[kind].read(value)
    if kind in _REQUIRED_KINDS:
        raise ValueError
    return None


def _as_columns(rows: Iterable[Sequence[object]]) -> schema.Batch:
    names = [field.name for field in _FIELDS_BY_KEY.values()]
    columns = zip(*rows, strict=False)
    return dict(zip(names, columns, strict=False))  # Columns beyond the names are skipped keys.


def _record_for_log(number: int, row_so_far: Sequence[object]) -> str:
    if not row_so_far:
        return f"record {number}"
    record_id = str(row_so_far[0])[:80]
    if not record_id.isdecimal():  # Such an id may hold a caller's phone.
        record_id = without_phones(record_id)
    return f"record {number} (id {record_id})"


def _key_for_log(key: str) -> str:
    """A key that is not a plain name could hold anything, even a token."""
    if re.fullmatch(r"[\w .-]{1,30}", key):
        return repr(without_phones(key))
    return "a long text"
