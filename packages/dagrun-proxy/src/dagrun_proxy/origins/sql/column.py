"""One column of a history table, and how its values are read."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from dagrun_proxy import _values as values
from dagrun_proxy.models import Span, utc

UNIX_SECONDS = "%s"
_TIME_OF_DAY = re.compile("%[HIXc]")


@dataclass(frozen=True)
class Column:
    name: str
    timezone: ZoneInfo | None = None
    format: str | None = None
    success_values: tuple[Any, ...] = ()
    failure_values: tuple[Any, ...] = ()

    def time(self, value: object) -> datetime | None:
        """Return the earliest moment that a value may stand for."""
        span = self.span(value)
        if span is None:
            return None
        return span[0]

    def span(self, value: object) -> Span | None:
        """Return the earliest and the latest moment that a value may stand for."""
        if value is None or value == "":
            return None
        moment = self._as_datetime(value)
        if moment.tzinfo:
            return utc(moment), utc(moment)
        if self.timezone is None:
            raise ValueError(f"column {self.name!r} holds {value} with no time zone; give it a 'timezone'")

        earliest = utc(moment.replace(tzinfo=self.timezone))
        if moment.time() == time.min:  # it may be a date alone, which stands for its whole day
            moment = datetime.combine(moment, time.max)
        # When the clocks go back an hour repeats, and fold=1 is its second time.
        latest = utc(moment.replace(tzinfo=self.timezone, fold=1))
        return earliest, max(earliest, latest)

    def is_in_repeated_hour(self, value: object) -> bool:
        """Tell whether a value is a time of day that occurs twice, as the clocks go back."""
        if self.timezone is None or value is None or value == "" or self._is_date_alone(value):
            return False
        moment = self._as_datetime(value)
        if moment.tzinfo:
            return False
        return utc(moment.replace(tzinfo=self.timezone)) < utc(moment.replace(tzinfo=self.timezone, fold=1))

    def mapping(self, value: object) -> Mapping[str, Any]:
        try:
            # Drivers differ in whether they decode JSON, so both modes take both forms.
            if isinstance(value, str):
                value = json.loads(value or "{}")
            return values.json_object(value, "it")
        except ValueError as error:
            raise ValueError(f"column {self.name!r} does not hold a JSON object: {error}") from None

    def _is_date_alone(self, value: object) -> bool:
        if isinstance(value, date):
            return not isinstance(value, datetime)
        if self.format:
            return not _TIME_OF_DAY.search(self.format)
        return len(str(value).strip()) <= len(date.max.isoformat())

    def _as_datetime(self, value: object) -> datetime:
        if isinstance(value, datetime):
            return value
        if isinstance(value, date):
            return datetime.combine(value, time.min)
        if isinstance(value, int | float | Decimal) and not self.format:
            raise ValueError(f"column {self.name!r} holds the number {value}; give it a 'format'")
        return self._parse(str(value).strip())

    def _parse(self, text: str) -> datetime:
        try:
            if self.format == UNIX_SECONDS:
                return datetime.fromtimestamp(float(text), UTC)
            if self.format:
                return datetime.strptime(text, self.format)  # noqa: DTZ007 (the column's zone is added later)
            return datetime.fromisoformat(text)
        except (ValueError, OverflowError, OSError):
            expected = repr(self.format) if self.format else "ISO 8601; give it a 'format'"
            raise ValueError(f"column {self.name!r} holds {text!r}, which is not {expected}") from None
