"""Fills a finished workbook's sheet of records.

XlsxWriter spends several Python calls on every cell, which was nearly all of a large workbook's time. So it writes
only this sheet's headings and one blank row in the last record's place, and here the records replace that row, a
column at a time and in its styles.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import IO, Any

from ... import schema
from ...api.privacy import mask_phone

FIELDS = schema.layout(add_account_id=True)
MAX_TEXT = 32_767  # A cell's limit, in UTF-16 units: an emoji takes two.
MAX_EXACT_NUMBER = 10**15 - 1  # Excel keeps only 15 digits of a number.
COMPRESSION_LEVEL = 3  # The default takes much longer, and saves little.

_BLANK_CELL = re.compile(r'<c r="([A-Z]+)\d+" s="(\d+)"/>')
# What XML cannot hold, and text that looks like Excel's own spelling for it, such as _x0000_.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff&<>]|_(?=x[0-9a-fA-F]{4}_)")
_HASH = re.compile(r"[0-9a-f]{64}")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_ONE_DAY = timedelta(days=1)


class RecordsSheet:
    def __init__(self, words: Mapping[str, str], show_phones: bool) -> None:
        self._answers = {True: words["yes"], False: words["no"], None: None}
        self._show_phones = show_phones

    def fill(self, draft: IO[bytes], out: IO[bytes], sheet_number: int, batches: Iterable[schema.Batch]) -> None:
        """Copy the workbook from ``draft`` to ``out``, with the records in this sheet, counted from 1."""
        sheet_name = f"xl/worksheets/sheet{sheet_number}.xml"
        with (
            zipfile.ZipFile(draft) as source,
            zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as target,
        ):
            for name in source.namelist():
                with target.open(name, "w") as part:
                    if name == sheet_name:
                        self._write_sheet(part, source.read(name).decode(), batches)
                    else:
                        part.write(source.read(name))

    def _write_sheet(self, part: IO[bytes], draft: str, batches: Iterable[schema.Batch]) -> None:
        head, _, rest = draft.partition("</row>")
        blank_row, _, tail = rest.partition("</sheetData>")
        cells = [f'<c r="{letter}{{0}}" s="{style}"' for letter, style in _BLANK_CELL.findall(blank_row)]
        row = '<row r="{0}">' + "".join(f"{cell}{{{number}}}" for number, cell in enumerate(cells, 1)) + "</row>"
        part.write(f"{head}</row>".encode())
        first = 2
        for batch in batches:
            numbers = range(first, first + len(batch["id"]))
            columns = [self._cell_endings(field.kind, batch[field.name]) for field in FIELDS]
            part.write("".join(map(row.format, map(str, numbers), *columns)).encode())
            first = numbers.stop
        part.write(f"</sheetData>{tail}".encode())

    def _cell_endings(self, kind: schema.Kind, values: Sequence[Any]) -> list[str]:
        """Each cell's XML after its address and style."""
        match kind:
            case schema.INTEGER:
                return _whole_numbers(values)
            case schema.MONEY:
                return _numbers(values)
            case schema.DAY | schema.MOMENT:
                return _moments(values)
            case schema.ID:
                return _texts([str(value) for value in values])
            case schema.FLAG:
                return _texts([self._answers[flag] for flag in values])
            case schema.PHONE if not self._show_phones:
                return _texts([phone and _masked(phone) for phone in values])
        return _texts(values)


def _masked(phone: str) -> str | None:
    """A table may hold hashes, whose last digits are not the number's."""
    return None if _HASH.fullmatch(phone) else mask_phone(phone)


def _numbers(values: Sequence[float | None]) -> list[str]:
    return ["/>" if value is None else f"><v>{value}</v></c>" for value in values]


def _whole_numbers(values: Sequence[int | None]) -> list[str]:
    """One that Excel would round is written as text."""
    cells = _numbers(values)
    for place, value in enumerate(values):
        if value and abs(value) > MAX_EXACT_NUMBER:
            [cells[place]] = _texts([str(value)])
    return cells


def _moments(texts: Sequence[str]) -> list[str]:
    """Excel counts days, with the time as a fraction."""
    cells = {text: f"><v>{(datetime.fromisoformat(text[:19]) - _DAY_ZERO) / _ONE_DAY}</v></c>" for text in set(texts)}
    return [cells[text] for text in texts]


def _texts(values: Sequence[str | None]) -> list[str]:
    """An inline string is never a formula or a link."""
    whole_column = "".join(filter(None, values))
    if len(whole_column) > MAX_TEXT // 2 or _UNWRITABLE.search(whole_column):
        values = [text and _UNWRITABLE.sub(_escaped, cut_to_fit(text)) for text in values]
    return [f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>' if text else "/>" for text in values]


def cut_to_fit(text: str) -> str:
    """Excel takes a workbook with an overfull cell for a damaged one."""
    if len(text) <= MAX_TEXT // 2:
        return text
    return text.encode("utf-16-le")[: 2 * MAX_TEXT].decode("utf-16-le", errors="ignore")


def _escaped(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0], f"_x{ord(found[0]):04X}_")
