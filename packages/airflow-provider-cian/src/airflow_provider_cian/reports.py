"""From the bytes of Cian's answer to clean columns."""

from __future__ import annotations

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from . import schema, values
from .privacy import without_phones

log = logging.getLogger(__name__)

# Records stay slices of the answer until their batch is due, so a day takes little more memory than its bytes.
BATCH_ROWS = 500
MAX_UNKNOWN_KEYS = 50

_FIELDS = [field for field in schema.RECORD if field.key]
_REQUIRED = (schema.ID, schema.MOMENT)
# For each kind: the type of a value that needs no cleaning, the reader for any other, and what it must be.
_READERS: dict[schema.Kind, tuple[Any, Callable[[object], object], str]] = {
    schema.ID: (int | Annotated[str, msgspec.Meta(min_length=1)], values.read_id, "a number or text"),
    schema.MOMENT: (str, values.read_moment, "a date with a time"),
    schema.TEXT: (str | None, values.read_text, "text"),
    schema.PHONE: (str | None, values.read_text, "text"),
    schema.INTEGER: (int | None, values.read_integer, "a whole number"),
    schema.MONEY: (int | float | None, values.read_number, "a number"),
    schema.FLAG: (bool | None, values.read_flag, "true or false"),
}


class ReportError(Exception):
    """An answer is JSON, but not what Cian documents. The message quotes no value: it could be a phone."""


class _Result(msgspec.Struct):
    reports: list[msgspec.Raw] | None = None
    errors: Any = None


class _Answer(msgspec.Struct):
    result: _Result | None = None
    errors: Any = None


def error_message(answer: Any) -> str | None:
    """Find the server's own words in an answer that reports an error."""
    result = answer.get("result") if isinstance(answer, dict) else None
    said = []
    for part in (result, answer):
        if isinstance(part, dict):
            errors = part.get("errors")
            for item in (part, *(errors if isinstance(errors, list) else [errors])):
                said.append(item.get("message") if isinstance(item, dict) else item)
    return "; ".join(dict.fromkeys(text for text in said if isinstance(text, str))) or None


def split_records(body: bytes) -> list[msgspec.Raw] | None:
    """Cut a day's answer into records, still undecoded.

    Returns:
        ``None`` if the answer lists errors or has no list at ``result.reports``.

    Raises:
        ValueError: The body is not JSON.
    """
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except msgspec.DecodeError:
        # Python's parser accepts NaN, so the record that holds one can be named later.
        match json.loads(body):
            case {"result": {"reports": list(records)} as result} as whole:
                raws = [msgspec.Raw(json.dumps(record)) for record in records]
                answer = _Answer(_Result(raws, result.get("errors")), whole.get("errors"))
            case _:
                return None
    if answer.errors or answer.result is None or answer.result.errors:
        return None
    return answer.result.reports


class RecordReader:
    """Decodes records, and logs each key that it does not know once. Threads may share one."""

    def __init__(self) -> None:
        self._unknown_keys: set[str] = set()
        self._lock = threading.Lock()
        self._decode = _strict_decoder(self._unknown_keys)

    def batches(self, records: Sequence[msgspec.Raw]) -> Iterator[schema.Batch]:
        """Yield the columns that come from Cian, and ``is_targeted``."""
        for start in range(0, len(records), BATCH_ROWS):
            raws = records[start : start + BATCH_ROWS]
            try:
                batch = _columns(map(msgspec.structs.astuple, map(self._decode, raws)))
                batch["datetime"] = values.read_moments(batch["datetime"])
            except (msgspec.DecodeError, ValueError):
                batch = _columns(self._clean(raw, number) for number, raw in enumerate(raws, start + 1))
            batch["is_targeted"] = [price is not None and price > 0 for price in batch["billing_price"]]
            yield batch

    def _clean(self, raw: msgspec.Raw, number: int) -> list[object]:
        """Read a record field by field: several times slower, but forgiving, and exact about what is wrong."""
        try:
            record = json.loads(bytes(raw))
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise ReportError(f"record {number} is not a readable JSON object")
        if not record.keys() <= _KEYS:
            record = self._known_part(record)
        row: list[object] = []
        for field in _FIELDS:
            _, read, expected = _READERS[field.kind]
            value = record.get(field.key)
            with suppress(ValueError):
                row.append(_read_value(value, field.kind, read))
                continue
            which = f"record {number} (id {_shown(row[0])})" if row else f"record {number}"
            raise ReportError(f"{which}: {field.key!r} " + ("is missing" if value is None else f"is not {expected}"))
        return row

    def _known_part(self, record: dict[str, Any]) -> dict[str, Any]:
        """Respell keys such as ``billing_price``, which would otherwise read as a null price."""
        known = {}
        for key, value in record.items():
            if key in _KEYS:
                known[key] = value
            elif proper := _SPELLINGS.get(re.sub(r"[\W_]", "", key).lower()):
                known.setdefault(proper, value)
            else:
                self._note_unknown(key)
        return known

    def _note_unknown(self, key: str) -> None:
        with self._lock:
            if key not in self._unknown_keys and len(self._unknown_keys) < MAX_UNKNOWN_KEYS:
                self._unknown_keys.add(key)
                # A key that is not a plain name could hold anything, a token too.
                shown = repr(without_phones(key)) if re.fullmatch(r"[\w .-]{1,30}", key) else "a long text"
                log.warning("Cian's records have a key that is not collected: %s", shown)
                self._decode = _strict_decoder(self._unknown_keys)


_KEYS = {field.key for field in _FIELDS}
_SPELLINGS = {key.lower(): key for key in _KEYS if key}


def _read_value(value: object, kind: schema.Kind, read: Callable[[object], object]) -> object:
    is_blank = value is None or (value == "" and kind not in (schema.TEXT, schema.PHONE))
    if is_blank and kind in _REQUIRED:
        raise ValueError
    return None if is_blank else read(value)


def _strict_decoder(unknown_keys: set[str]) -> Callable[[msgspec.Raw], Any]:
    """Decode a record that needs no cleaning, skipping keys that were logged. Any other record raises."""
    skipped = {f"skipped_{n}": key for n, key in enumerate(filter(str.isidentifier, unknown_keys))}
    fields: list[Any] = [
        (field.name, _READERS[field.kind][0], msgspec.NODEFAULT if field.kind in _REQUIRED else None)
        for field in _FIELDS
    ]
    record = msgspec.defstruct(
        "Record",
        fields + [(name, Any, None) for name in skipped],
        rename={field.name: str(field.key) for field in _FIELDS} | skipped,
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(record).decode


def _columns(rows: Iterator[Sequence[object]]) -> schema.Batch:
    columns = zip(*rows, strict=False)  # A row may end with skipped keys.
    return {field.name: column for field, column in zip(_FIELDS, columns, strict=False)}


def _shown(record_id: object) -> str:
    """An id that is not a plain number may hold a caller's phone."""
    text = str(record_id)[:80]
    return text if text.isdecimal() else without_phones(text)
