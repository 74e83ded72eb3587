"""A workbook for a marketer: a summary with a chart, totals in several cuts, and the records."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import IO, Any

import msgspec
import xlsxwriter  # type: ignore[import-untyped]

from .contents import Contents
from .languages import LANGUAGES, Language
from .lines import AGAINST_PREVIOUS, BY_TYPE, MEASURES, REBILLING, Line, Lines, change
from .painter import BLUE, Painter
from .records_sheet import FIELDS, RecordsSheet
from .totals import Tally

SUMMARY_TABLE_ROW = 18  # Below the chart, which a long table would push off the first screen.
MAX_DAYS_ON_AXIS = 16


def write_workbook(out: IO[bytes], contents: Contents, *, language: str, show_phones: bool) -> None:
    """Write the workbook. The records wait on disk, so memory does not grow with them."""
    tally = Tally(contents.days)
    encoder = msgspec.json.Encoder(decimal_format="number")
    with tempfile.TemporaryFile() as waiting, io.BytesIO() as draft:
        for batch in contents.batches:
            tally.count(batch)
            waiting.write(encoder.encode_lines([batch]))
        waiting.seek(0)

        book = xlsxwriter.Workbook(draft, {"in_memory": True})
        report = _Report(book, LANGUAGES[language], tally, contents.previous)
        report.add_summary(contents.cabinets, contents.fetched_at)
        if contents.previous is not None:
            report.add_comparison(contents.previous)
        report.add_totals(contents.cabinets)
        if contents.rebilled is not None:
            report.add_rebilling(contents.rebilled)
        report.add_blank_records()
        book.close()

        records = RecordsSheet(LANGUAGES[language].words, show_phones)
        records.fill(draft, out, len(book.worksheets()), map(msgspec.json.decode, waiting))


class _Report:
    def __init__(self, book: Any, language: Language, tally: Tally, previous: Tally | None) -> None:
        self._book = book
        self._language = language
        self._words = language.words
        self._tally = tally
        self._previous = previous
        self._against_previous = () if previous is None else AGAINST_PREVIOUS
        self._lines = Lines(tally, previous or Tally([]), language.words)
        self._painter = Painter(book, language)

    def add_summary(self, cabinets: Sequence[str], fetched_at: Sequence[datetime]) -> None:
        sheet = self._add_sheet("summary")
        title = f"{self._words['title']}: {self._language.period(self._tally.days)}"
        about_data = self._words["fetched"].format(self._language.moments(fetched_at))
        if self._previous is not None:
            about_data += " " + self._words["previous"].format(self._language.period(self._previous.days))
        grey = self._book.add_format({"font_color": "#666666"})
        sheet.write_string(0, 0, title, self._book.add_format({"bold": True, "font_size": 16}))
        sheet.write_string(1, 0, about_data, grey)
        sheet.write_string(2, 0, self._words["note"], grey)
        sheet.insert_chart(3, 0, self._chart(), {"y_offset": 6})
        sheet.hide_gridlines(2)
        keys = ("account_id", "newbuilding_name", *MEASURES, *self._against_previous)
        self._painter.table(sheet, keys, self._lines.by_cabinet(cabinets), top=SUMMARY_TABLE_ROW)

    def add_comparison(self, previous: Tally) -> None:
        sheet = self._add_sheet("comparison")
        periods = [("period", self._language.period(tally.days)) for tally in (self._tally, previous)]
        headings = [("measure", self._words["measure"]), *periods, ("change", self._words["change"])]
        self._painter.headings(sheet, 0, headings)
        for row, key in enumerate(MEASURES + BY_TYPE, 1):
            now = getattr(self._tally.total(), key)
            before = getattr(previous.total(), key)
            cells = [("measure", self._words[key]), (key, now), (key, before), ("change", change(now, before))]
            self._painter.row(sheet, row, cells)

    def add_totals(self, cabinets: Sequence[str]) -> None:
        keys = ("newbuilding_name", *MEASURES, *BY_TYPE, *self._against_previous)
        self._painter.table(self._add_sheet("buildings"), keys, self._lines.by_building(cabinets))
        self._painter.table(self._add_sheet("daily"), ("date", *MEASURES, *BY_TYPE), self._lines.by_day())

    def add_rebilling(self, rebilled: Sequence[Mapping[str, object]]) -> None:
        sheet = self._add_sheet("rebilling")
        self._painter.table(sheet, REBILLING, map(Line, rebilled))
        sheet.autofilter(0, 0, len(rebilled), len(REBILLING) - 1)

    def add_blank_records(self) -> None:
        """What ``RecordsSheet`` fills in."""
        sheet = self._add_sheet("records")
        keys = [field.name for field in FIELDS]
        last_row = self._tally.total().contacts
        self._painter.table(sheet, keys, [])
        if last_row > 0:
            self._painter.row(sheet, last_row, [(key, None) for key in keys])
        sheet.autofilter(0, 0, last_row, len(keys) - 1)

    def _add_sheet(self, key: str) -> Any:
        return self._book.add_worksheet(self._words[key])

    def _chart(self) -> Any:
        def column(number: int) -> list[object]:
            return [self._words["daily"], 1, number, len(self._tally.days), number]

        chart = self._book.add_chart({"type": "column"})
        chart.add_series({"categories": column(0), "values": column(3), "fill": {"color": BLUE}, "gap": 40})
        chart.set_title({"name": self._words["chart"], "name_font": {"size": 12}})
        labels = {"major_unit": len(self._tally.days) // MAX_DAYS_ON_AXIS + 1, "major_unit_type": "days"}
        chart.set_x_axis({"date_axis": True, "num_format": self._language.day_on_axis, **labels})
        grid = {"visible": True, "line": {"color": "#E3E3E3"}}
        chart.set_y_axis({"num_format": "#,##0", "major_gridlines": grid, "line": {"none": True}})
        chart.set_legend({"none": True})
        chart.set_chartarea({"border": {"none": True}})
        chart.set_size({"width": 1050 if self._against_previous else 820, "height": 280})
        return chart
