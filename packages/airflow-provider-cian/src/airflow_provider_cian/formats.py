"""A day's batches as JSON Lines, CSV or Parquet."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import IO, Any

import msgspec

from . import schema
from .schema import Batch, Field

Writer = Callable[[IO[bytes], Sequence[Field], Iterable[Batch]], None]

# A sign starts a formula unless only a number or a phone follows it.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d ().-]*\Z))")
# Finds, in a JSON array, text that might be one.
_SUSPECT = re.compile(r'"(?:\+(?![0-9]+")|[\s=@-])')
_NULL = msgspec.Raw(b"")
_FLAGS = {None: _NULL, True: msgspec.Raw(b"True"), False: msgspec.Raw(b"False")}


def write_json(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch]) -> None:
    names = tuple(field.name for field in fields)
    encoder = msgspec.json.Encoder()
    for batch in batches:
        out.write(encoder.encode_lines(map(_row_type(names), *(batch[name] for name in names))))


@cache
def _row_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Row", names, gc=False)


def write_csv(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch], *, exact: bool = False) -> None:
    """Quote text, and leave a null empty and unquoted, which is how ``COPY`` tells it from empty text.

    The csv module can do that only from Python 3.12, and takes longer than the rest of a collection.
    With ``exact``, text that a spreadsheet would run as a formula is left as it is.
    """
    out.write((",".join(field.name for field in fields) + "\r\n").encode())
    encode = msgspec.json.Encoder().encode
    for batch in batches:
        rows = zip(*(_cells(field.kind, batch[field.name], exact) for field in fields), strict=True)
        # Without its brackets, a JSON array of numbers and plain text is a line of CSV.
        out.write(b"\r\n".join([*(array[1:-1] for array in map(encode, rows)), b""]))


def _cells(kind: schema.Kind, values: Sequence[Any], exact: bool) -> Iterable[object]:
    """Replace the values that JSON and CSV spell differently with their CSV spelling."""
    if kind in (schema.DAY, schema.MOMENT):
        return values
    if kind == schema.FLAG:
        return map(_FLAGS.__getitem__, values)
    array = msgspec.json.encode(values).decode()
    if "\\" in array or (not exact and _SUSPECT.search(array)):
        values = [_quoted(value, exact) if isinstance(value, str) else value for value in values]
    return [_NULL if value is None else value for value in values] if "null" in array else values


def _quoted(text: str, exact: bool) -> msgspec.Raw:
    guard = "'" if not exact and _FORMULA.match(text) else ""
    return msgspec.Raw('"' + guard + text.replace('"', '""') + '"')


def write_parquet(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch]) -> None:
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    plain = {schema.INTEGER: pa.int64(), schema.MONEY: pa.float64(), schema.FLAG: pa.bool_()}
    parsed = {
        schema.DAY: pa.date32(),
        schema.MOMENT: pa.timestamp("ms", "Europe/Moscow"),
        schema.SNAPSHOT: pa.timestamp("ms", "UTC"),
    }

    def column(kind: schema.Kind, values: Sequence[Any]) -> Any:
        if kind in (schema.ID, schema.SNAPSHOT):
            values = [f"{value}Z" if kind == schema.SNAPSHOT else str(value) for value in values]
        array = pa.array(values, plain.get(kind, pa.string()))
        return array.cast(parsed[kind]) if kind in parsed else array

    tables = [pa.table({field.name: column(field.kind, batch[field.name]) for field in fields}) for batch in batches]
    pq.write_table(pa.concat_tables(tables), out)


WRITERS: dict[str, Writer] = {"json": write_json, "csv": write_csv, "parquet": write_parquet}
