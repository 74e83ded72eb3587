"""CSV in which text is quoted and a null is an empty cell, which is how ``COPY`` tells a null from empty text.

The csv module can write that only from Python 3.12, and takes longer than the rest of a collection. So rows go
through the JSON encoder: without its brackets, ``[7,"call"]`` is a line of CSV. The few values that CSV spells
differently are replaced beforehand with ``msgspec.Raw``, which the encoder copies as it is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import msgspec

from ... import schema
from ...schema import Batch, Field

# A spreadsheet runs text that starts with one of these. A sign is harmless if only a number or a phone follows.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d ().-]*\Z))")
# The same test, rougher and quicker, for a whole column encoded as JSON.
_MAY_HOLD_FORMULA = re.compile(r'"[\s=@+-]')
_ENCODER = msgspec.json.Encoder()
_NULL = msgspec.Raw(b"")
_FLAGS = {None: _NULL, True: msgspec.Raw(b"True"), False: msgspec.Raw(b"False")}


def write_csv(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch], *, exact: bool = False) -> None:
    """Write a header and the rows. Unless ``exact``, text that a spreadsheet would run gets an apostrophe."""
    header = ",".join(field.name for field in fields)
    out.write(f"{header}\r\n".encode())
    for batch in batches:
        columns = [_cells(field.kind, batch[field.name], exact) for field in fields]
        arrays = map(_ENCODER.encode, zip(*columns, strict=True))
        lines = [array[1:-1] for array in arrays]
        out.write(b"\r\n".join([*lines, b""]))


def _cells(kind: schema.Kind, values: Sequence[Any], exact: bool) -> Sequence[object]:
    if kind in (schema.DAY, schema.MOMENT):
        return values
    if kind == schema.FLAG:
        return [_FLAGS[value] for value in values]
    # Names and types repeat, so it is quicker to look at each once.
    as_json = _ENCODER.encode(set(values) if kind == schema.TEXT else values)
    if kind not in (schema.INTEGER, schema.MONEY) and _needs_quoting_by_hand(as_json, exact):
        values = [_quoted(value, exact) for value in values]
    if b"null" in as_json:
        values = [_NULL if value is None else value for value in values]
    return values


def _needs_quoting_by_hand(as_json: bytes, exact: bool) -> bool:
    if b"\\" in as_json:
        return True
    if exact:
        return False
    without_phones = as_json.translate(None, b"0123456789").replace(b'"+"', b"")
    return _MAY_HOLD_FORMULA.search(without_phones.decode()) is not None


def _quoted(value: object, exact: bool) -> object:
    if not isinstance(value, str):
        return value
    text = value.replace('"', '""')
    if not exact and _FORMULA.match(value):
        text = f"'{text}"
    return msgspec.Raw(f'"{text}"')
