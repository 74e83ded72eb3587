"""A workbook for a marketer: a summary with a chart, spend by day, and the records."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import IO, Any

import xlsxwriter  # type: ignore[import-untyped]

from . import schema
from .privacy import mask_phone

FIELDS = schema.layout(add_account_id=True)

_WORDS = {
    "summary": ("Summary", "Сводка"),
    "daily": ("By day", "По дням"),
    "records": ("Records", "Обращения"),
    "title": ("Calls and chats from Cian", "Звонки и чаты с Циан"),
    "note": ("A contact is targeted when Cian bills it.", "Целевое обращение — то, за которое Циан списал деньги."),
    "contacts": ("Contacts", "Обращения"),
    "targeted": ("Targeted", "Целевые"),
    "spend": ("Spend, ₽", "Расход, ₽"),
    "cost": ("Cost per targeted contact, ₽", "Цена целевого обращения, ₽"),
    "chart": ("Daily spend, ₽", "Расход по дням, ₽"),
    "total": ("Total", "Итого"),
    "subtotal": ("Cabinet total", "Итого по кабинету"),
    "yes": ("yes", "да"),
    "no": ("no", "нет"),
} | {field.name: (field.en, field.ru) for field in FIELDS}
_DAY_FORMATS = {"en": "yyyy-mm-dd", "ru": "dd.mm.yyyy"}
_WIDTHS = {schema.ID: 16, schema.MOMENT: 19, schema.PHONE: 18}
_MEASURES = ("contacts", "targeted", "spend", "cost")
_BLUE = "#1F5FBF"


@dataclass
class _Totals:
    contacts: int = 0
    targeted: int = 0
    spend: Decimal = Decimal(0)

    def __add__(self, other: _Totals) -> _Totals:
        return _Totals(self.contacts + other.contacts, self.targeted + other.targeted, self.spend + other.spend)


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
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(out, {"constant_memory": True, "tmpdir": scratch})
        report = _Report(book, language, cabinets, days)
        report.write_records(batches, show_phones)
        report.write_daily()
        report.write_summary()
        book.close()


class _Report:
    def __init__(self, book: Any, language: str, cabinets: Sequence[str], days: Sequence[str]) -> None:
        self._book = book
        self._words = {key: pair[language == "ru"] for key, pair in _WORDS.items()}
        self._day_format = _DAY_FORMATS[language]
        self._summary, self._daily, self._records = (
            book.add_worksheet(self._words[name]) for name in ("summary", "daily", "records")
        )
        self._by_day = {day: _Totals() for day in days}
        self._by_building: dict[str, dict[tuple[int | None, str | None], _Totals]] = {
            cabinet: defaultdict(_Totals) for cabinet in cabinets
        }
        self._styles = {
            schema.DAY: book.add_format({"num_format": self._day_format, "align": "left"}),
            schema.MOMENT: book.add_format({"num_format": f"{self._day_format} hh:mm:ss", "align": "left"}),
            schema.MONEY: book.add_format({"num_format": "#,##0.00"}),
            schema.INTEGER: book.add_format({"align": "center"}),
            schema.FLAG: book.add_format({"align": "center"}),
        }
        self._plain = self._line_styles()
        self._subtotal = self._line_styles(bold=True, bg_color="#E8F0FC")
        self._total = self._line_styles(bold=True, top=1)

    def write_records(self, batches: Iterable[schema.Batch], show_phones: bool) -> None:
        sheet, row = self._records, 0
        widths = [32 if field.name == "newbuilding_name" else _WIDTHS.get(field.kind, 15) for field in FIELDS]
        self._header(sheet, 0, [field.name for field in FIELDS], widths)
        styles = [self._styles.get(field.kind) for field in FIELDS]
        for batch in batches:
            self._count(batch)
            for cells in zip(*(self._shown(field, batch, show_phones) for field in FIELDS), strict=True):
                row += 1
                _write_row(sheet, row, cells, styles)
        sheet.autofilter(0, 0, row, len(FIELDS) - 1)
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()

    def write_daily(self) -> None:
        self._header(self._daily, 0, ("date", *_MEASURES), (13, 13, 13, 17, 19))
        styles = [self._styles[schema.DAY], *self._plain[2:]]
        for row, (day, totals) in enumerate(self._by_day.items(), 1):
            _write_row(self._daily, row, [date.fromisoformat(day), *_measures(totals)], styles)
        self._daily.freeze_panes(1, 0)

    def write_summary(self) -> None:
        sheet, words, days = self._summary, self._words, list(self._by_day)
        first, last = (
            ".".join(day.split("-")[::-1]) if "." in self._day_format else day for day in (days[0], days[-1])
        )
        title = self._book.add_format({"bold": True, "font_size": 16})
        sheet.write_string(0, 0, f"{words['title']}: {first} — {last}", title)
        sheet.write_string(1, 0, words["note"], self._book.add_format({"font_color": "#666666"}))
        sheet.insert_chart(3, 0, self._chart())
        sheet.hide_gridlines(2)

        row = 18  # Below the chart, which a long table would push off the first screen.
        self._header(sheet, row, ("account_id", "newbuilding_name", *_MEASURES), (16, 38, 13, 13, 17, 19))
        lines = [(words["total"], "", sum(self._by_day.values(), _Totals()), self._total)]
        for cabinet, buildings in self._by_building.items():
            if len(self._by_building) > 1:
                lines.append((cabinet, words["subtotal"], sum(buildings.values(), _Totals()), self._subtotal))
            for (building_id, name), totals in sorted(buildings.items(), key=lambda item: -item[1].spend):
                shown = f"{name} ({building_id})" if name == schema.UNKNOWN_NAME else name or "—"
                lines.append((cabinet, shown, totals, self._plain))
        for offset, (cabinet, name, totals, styles) in enumerate(lines, 1):
            _write_row(sheet, row + offset, [cabinet, name, *_measures(totals)], styles)

    def _count(self, batch: schema.Batch) -> None:
        names = ("account_id", "date", "newbuilding_id", "newbuilding_name", "is_targeted", "billing_price")
        for cabinet, day, building_id, name, targeted, price in zip(*map(batch.__getitem__, names), strict=True):
            contact = _Totals(1, targeted, Decimal(str(price or 0)))
            self._by_day[day] += contact
            self._by_building[cabinet][building_id, name] += contact

    def _shown(self, field: schema.Field, batch: schema.Batch, show_phones: bool) -> Iterable[object]:
        values = batch[field.name]
        match field.kind:
            case schema.ID:
                return map(str, values)  # Excel keeps only 15 digits of a number.
            case schema.DAY | schema.MOMENT:
                return (datetime.fromisoformat(text[:19]) for text in values)
            case schema.FLAG:
                return map({True: self._words["yes"], False: self._words["no"]}.get, values)
            case schema.PHONE if not show_phones:
                return (text and mask_phone(text) for text in values)
        return values

    def _chart(self) -> Any:
        def column(number: int) -> list[object]:
            return [self._daily.name, 1, number, len(self._by_day), number]

        chart = self._book.add_chart({"type": "column"})
        chart.add_series({"categories": column(0), "values": column(3), "fill": {"color": _BLUE}, "gap": 40})
        chart.set_title({"name": self._words["chart"], "name_font": {"size": 12}})
        chart.set_x_axis({"date_axis": True, "num_format": "dd.mm" if "." in self._day_format else "mmm d"})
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


def _measures(totals: _Totals) -> list[object]:
    cost = totals.spend / totals.targeted if totals.targeted else None
    return [totals.contacts, totals.targeted, totals.spend, cost]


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
