"""A day's batches as JSON Lines, CSV or Parquet."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import IO, Any

import msgspec

from ... import schema
from ..._compat import require_extra
from ...schema import Batch, Field
from .csv_writer import write_csv

Writer = Callable[[IO[bytes], Sequence[Field], Iterable[Batch]], None]


def checked_format(output_format: str) -> str:
    name = str(output_format).strip().lower()
    if name not in WRITERS:
        raise ValueError(f"output_format must be one of {', '.join(WRITERS)}, not {output_format!r}.")
    return name


def writer_of(output_format: str) -> Writer:
    if output_format == "parquet":
        require_extra("parquet", "pyarrow.parquet")
    return WRITERS[output_format]


def columns_in(content: bytes, output_format: str) -> list[str]:
    """The names of the columns in a file that we wrote."""
    if output_format == "parquet":
        import pyarrow.parquet as pq  # type: ignore[import-untyped]

        return list(pq.read_schema(io.BytesIO(content)).names)
    first_line = io.BytesIO(content).readline()
    if output_format == "csv":
        return first_line.decode().strip().split(",")
    return list(msgspec.json.decode(first_line))


def write_json(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch]) -> None:
    names = tuple(field.name for field in fields)
    encoder = msgspec.json.Encoder()
    for batch in batches:
        columns = [batch[name] for name in names]
        rows = map(_row_type(names), *columns)
        out.write(encoder.encode_lines(rows))


@cache
def _row_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    """A struct is several times quicker to build and encode than a dict."""
    return msgspec.defstruct("Row", names, gc=False)


def write_parquet(out: IO[bytes], fields: Sequence[Field], batches: Iterable[Batch]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def table_of(batch: Batch) -> Any:
        return pa.table({field.name: _arrow_column(field.kind, batch[field.name]) for field in fields})

    tables = [table_of(batch) for batch in batches]
    if not tables:  # A file without records still has its columns.
        tables = [table_of({field.name: [] for field in fields})]
    pq.write_table(pa.concat_tables(tables), out)


def _arrow_column(kind: schema.Kind, values: Sequence[Any]) -> Any:
    import pyarrow as pa

    match kind:
        case schema.ID:
            return pa.array([str(value) for value in values])
        case schema.DAY:
            return pa.array(values).cast(pa.date32())
        case schema.MOMENT:
            return pa.array(values).cast(pa.timestamp("ms", "Europe/Moscow"))
        case schema.SNAPSHOT:
            return pa.array([f"{value}Z" for value in values]).cast(pa.timestamp("ms", "UTC"))
    types = {schema.INTEGER: pa.int64(), schema.MONEY: pa.float64(), schema.FLAG: pa.bool_()}
    return pa.array(values, types.get(kind, pa.string()))


WRITERS: dict[str, Writer] = {"json": write_json, "csv": write_csv, "parquet": write_parquet}
