"""How each column looks, and the writing of headings and lines into a sheet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

from ... import schema
from .languages import Language
from .lines import Line
from .records_sheet import cut_to_fit

BLUE = "#1F5FBF"


class Column(NamedTuple):
    width: int
    number_format: str
    align: str


_COUNT = Column(13, "#,##0", "right")
_MONEY = Column(18, "#,##0.00", "right")
_CHANGE = Column(13, "+0%;-0%;0%", "right")
_TEXT = Column(18, "@", "left")
_LOOKS: dict[str, dict[str, object]] = {
    "plain": {},
    "subtotal": {"bold": True, "bg_color": "#E8F0FC"},
    "total": {"bold": True, "top": 1},
    "heading": {"bold": True, "font_color": "white", "bg_color": BLUE, "text_wrap": True, "valign": "top"},
}


def _columns_in(language: Language) -> dict[str, Column]:
    moment = Column(20, f"{language.day_in_cell} hh:mm:ss", "left")
    by_kind = {
        schema.DAY: Column(13, language.day_in_cell, "left"),
        schema.MOMENT: moment,
        schema.MONEY: _MONEY,
        schema.INTEGER: Column(16, "0", "center"),
        schema.FLAG: Column(13, "@", "center"),
    }
    money = ("spend", "cost", "calls_spend", "chats_spend", "previous_spend", "old_price", "new_price", "difference")
    return {
        **{field.name: by_kind.get(field.kind, _TEXT) for field in schema.layout(add_account_id=True)},
        **dict.fromkeys(("contacts", "targeted", "calls", "chats"), _COUNT),
        **dict.fromkeys(money, _MONEY),
        **dict.fromkeys(("change", "spend_change"), _CHANGE),
        **dict.fromkeys(("newbuilding_name", "measure"), _TEXT._replace(width=34)),
        "period": _MONEY._replace(width=25),
        "noticed": moment,
    }


class Painter:
    def __init__(self, book: Any, language: Language) -> None:
        self._book = book
        self._words = language.words
        self._columns = _columns_in(language)
        self._styles: dict[tuple[str, str], Any] = {}

    def table(self, sheet: Any, keys: Sequence[str], lines: Iterable[Line], top: int = 0) -> None:
        self.headings(sheet, top, [(key, self._words[key]) for key in keys])
        for row, line in enumerate(lines, top + 1):
            self.row(sheet, row, [(key, line.values.get(key)) for key in keys], line.look)

    def headings(self, sheet: Any, row: int, cells: Sequence[tuple[str, str]]) -> None:
        for column, (key, _) in enumerate(cells):
            sheet.set_column(column, column, self._columns[key].width)
        self.row(sheet, row, cells, "heading")
        sheet.set_row(row, 32)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        if row == 0:
            sheet.freeze_panes(1, 0)

    def row(self, sheet: Any, row: int, cells: Iterable[tuple[str, object]], look: str = "plain") -> None:
        """Each cell is the key of a column, which chooses its style, and a value."""
        for column, (key, value) in enumerate(cells):
            _write_cell(sheet, row, column, value, self._style(key, look))

    def _style(self, key: str, look: str) -> Any:
        if (key, look) not in self._styles:
            column = self._columns[key]
            properties = {"num_format": column.number_format, "align": column.align, **_LOOKS[look]}
            self._styles[key, look] = self._book.add_format(properties)
        return self._styles[key, look]


def _write_cell(sheet: Any, row: int, column: int, value: object, style: Any) -> None:
    if value is None:
        sheet.write_blank(row, column, None, style)
    elif isinstance(value, date):
        sheet.write_datetime(row, column, value, style)
    elif isinstance(value, str):
        _write_text(sheet, row, column, cut_to_fit(value), style)
    else:
        sheet.write_number(row, column, value, style)


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """``sheet.write`` would turn some text into formulas and links."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes text of this shape for its own markup, unless it comes in pieces.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
