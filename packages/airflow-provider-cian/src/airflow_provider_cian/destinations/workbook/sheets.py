"""A workbook for a marketer: a summary with a chart, spend by day, and the records."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any

import xlsxwriter  # type: ignore[import-untyped]

from ... import schema
from ...api.privacy import mask_phone
from ..files.drafts import removed_afterwards
from .languages import LANGUAGES, Language
from .totals import Tally, add_up

FIELDS = schema.layout(add_account_id=True)

_WIDTHS = {schema.ID: 16, schema.MOMENT: 19, schema.PHONE: 18}
_MEASURES = ("contacts", "targeted", "spend", "cost")
_BLUE = "#1F5FBF"


def write_workbook(
    out: IO[bytes],
    batches: Iterable[schema.Batch],
    cabinets: Sequence[str],
    days: Sequence[str],
    *,
    language: str,
    show_phones: bool,
) -> None:
    """Write the workbook. Rows go to disk as they come, so memory does not grow with them."""
    scratch = tempfile.mkdtemp()  # XlsxWriter keeps the rows there, in files that have names.
    with removed_afterwards(Path(scratch)):
        book = xlsxwriter.Workbook(out, {"constant_memory": True, "tmpdir": scratch})
        report = _Report(book, LANGUAGES[language], Tally(cabinets, days))
        report.write_records(batches, show_phones)
        report.write_daily()
        report.write_summary()
        book.close()


class _Report:
    def __init__(self, book: Any, language: Language, tally: Tally) -> None:
        self._book = book
        self._language = language
        self._words = language.words
        self._tally = tally
        self._summary = book.add_worksheet(self._words["summary"])
        self._daily = book.add_worksheet(self._words["daily"])
        self._records = book.add_worksheet(self._words["records"])
        self._styles = {
            schema.DAY: book.add_format({"num_format": language.day_in_cell, "align": "left"}),
            schema.MOMENT: book.add_format({"num_format": f"{language.day_in_cell} hh:mm:ss", "align": "left"}),
            schema.MONEY: book.add_format({"num_format": "#,##0.00"}),
            schema.INTEGER: book.add_format({"align": "center"}),
            schema.FLAG: book.add_format({"align": "center"}),
        }
        self._plain = self._line_styles()
        self._subtotal = self._line_styles(bold=True, bg_color="#E8F0FC")
        self._total = self._line_styles(bold=True, top=1)

    def write_records(self, batches: Iterable[schema.Batch], show_phones: bool) -> None:
        sheet = self._records
        row = 0
        widths = [_width(field) for field in FIELDS]
        self._header(sheet, 0, [field.name for field in FIELDS], widths)
        styles = [self._styles.get(field.kind) for field in FIELDS]
        for batch in batches:
            self._tally.count(batch)
            columns = [self._shown(field, batch, show_phones) for field in FIELDS]
            for cells in zip(*columns, strict=True):
                row += 1
                _write_row(sheet, row, cells, styles)
        sheet.autofilter(0, 0, row, len(FIELDS) - 1)
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()

    def write_daily(self) -> None:
        self._header(self._daily, 0, ("date", *_MEASURES), (13, 13, 13, 17, 19))
        styles = [self._styles[schema.DAY], *self._plain[2:]]
        for row, (day, totals) in enumerate(self._tally.by_day.items(), 1):
            _write_row(self._daily, row, [date.fromisoformat(day), *totals.measures], styles)
        self._daily.freeze_panes(1, 0)

    def write_summary(self) -> None:
        sheet = self._summary
        sheet.write_string(0, 0, self._title(), self._book.add_format({"bold": True, "font_size": 16}))
        sheet.write_string(1, 0, self._words["note"], self._book.add_format({"font_color": "#666666"}))
        sheet.insert_chart(3, 0, self._chart())
        sheet.hide_gridlines(2)
        header_row = 18  # Below the chart, which a long table would push off the first screen.
        self._header(sheet, header_row, ("account_id", "newbuilding_name", *_MEASURES), (16, 38, 13, 13, 17, 19))
        for row, (cells, styles) in enumerate(self._summary_lines(), header_row + 1):
            _write_row(sheet, row, cells, styles)

    def _title(self) -> str:
        first = date.fromisoformat(min(self._tally.by_day)).strftime(self._language.day_in_title)
        last = date.fromisoformat(max(self._tally.by_day)).strftime(self._language.day_in_title)
        return f"{self._words['title']}: {first} — {last}"

    def _summary_lines(self) -> Iterator[tuple[list[object], list[Any]]]:
        """Yield each line's cells and their styles."""
        total = add_up(self._tally.by_day.values())
        yield [self._words["total"], "", *total.measures], self._total
        for cabinet, buildings in self._tally.by_cabinet.items():
            if len(self._tally.by_cabinet) > 1:
                subtotal = add_up(buildings.values())
                yield [cabinet, self._words["subtotal"], *subtotal.measures], self._subtotal
            dearest_first = sorted(buildings.items(), key=lambda item: -item[1].spend)
            for building, totals in dearest_first:
                yield [cabinet, building.title, *totals.measures], self._plain

    def _shown(self, field: schema.Field, batch: schema.Batch, show_phones: bool) -> Iterable[object]:
        values = batch[field.name]
        match field.kind:
            case schema.ID:
                return map(str, values)  # Excel keeps only 15 digits of a number.
            case schema.DAY | schema.MOMENT:
                return (datetime.fromisoformat(text[:19]) for text in values)
            case schema.FLAG:
                answers = {True: self._words["yes"], False: self._words["no"], None: None}
                return [answers[flag] for flag in values]
            case schema.PHONE if not show_phones:
                return [None if phone is None else mask_phone(phone) for phone in values]
        return values

    def _chart(self) -> Any:
        def column(number: int) -> list[object]:
            return [self._daily.name, 1, number, len(self._tally.by_day), number]

        chart = self._book.add_chart({"type": "column"})
        chart.add_series({"categories": column(0), "values": column(3), "fill": {"color": _BLUE}, "gap": 40})
        chart.set_title({"name": self._words["chart"], "name_font": {"size": 12}})
        chart.set_x_axis({"date_axis": True, "num_format": self._language.day_on_axis})
        grid = {"visible": True, "line": {"color": "#E3E3E3"}}
        chart.set_y_axis({"num_format": "#,##0", "major_gridlines": grid, "line": {"none": True}})
        chart.set_legend({"none": True})
        chart.set_chartarea({"border": {"none": True}})
        chart.set_size({"width": 840, "height": 285})
        return chart

    def _header(self, sheet: Any, row: int, keys: Sequence[str], widths: Sequence[int]) -> None:
        look = {"bold": True, "font_color": "white", "bg_color": _BLUE, "text_wrap": True, "valign": "top"}
        sheet.set_row(row, 32)
        sheet.fit_to_pages(1, 0)
        for column, (key, width) in enumerate(zip(keys, widths, strict=True)):
            style = self._book.add_format(look | {"align": "right" if key in _MEASURES else "left"})
            sheet.set_column(column, column, width)
            sheet.write_string(row, column, self._words[key], style)

    def _line_styles(self, **look: object) -> list[Any]:
        formats = ("@", "@", "#,##0", "#,##0", "#,##0.00", "#,##0.00")
        return [self._book.add_format({"num_format": name, **look}) for name in formats]


def _width(field: schema.Field) -> int:
    if field.name == "newbuilding_name":
        return 32
    return _WIDTHS.get(field.kind, 15)


def _write_row(sheet: Any, row: int, cells: Iterable[object], styles: Sequence[Any]) -> None:
    """Write each cell by its type. ``sheet.write`` would turn some text into formulas and links."""
    for column, (value, style) in enumerate(zip(cells, styles, strict=True)):
        if value is None:
            sheet.write_blank(row, column, None, style)
        elif isinstance(value, date):
            sheet.write_datetime(row, column, value, style)
        elif not isinstance(value, str):
            sheet.write_number(row, column, value, style)
        elif value.startswith("<r>") and value.endswith("</r>"):
            # XlsxWriter takes text of this shape for its own markup, unless it comes in pieces.
            sheet.write_rich_string(row, column, value[0], value[1], value[2:])
        else:
            sheet.write_string(row, column, value, style)
