"""Which days a task collects."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta

from .._compat import AirflowFailException
from ..api.values import read_day

MAX_DAYS = 3653  # Ten years.


@dataclass(frozen=True)
class DayRange:
    """The days from ``first`` to ``last``, both included."""

    first: date
    last: date

    @property
    def days(self) -> list[str]:
        """The days as ``YYYY-MM-DD``, oldest first."""
        numbers = range(self.first.toordinal(), self.last.toordinal() + 1)
        return [date.fromordinal(number).isoformat() for number in numbers]


def parse_day(value: object, name: str) -> date:
    try:
        return read_day(value, name)
    except ValueError as error:
        raise AirflowFailException(str(error)) from None


def choose_range(due_on: date | None, **parameters: object) -> DayRange:
    """Read an operator's range parameters. A blank one, as a template may leave it, counts as not given."""
    given = {name for name, value in parameters.items() if value is not None and str(value).strip()}
    if given == {"date_from", "date_to"}:
        return _between(parameters["date_from"], parameters["date_to"])
    if given == {"lookback_days"}:
        return _days_before(due_on, parameters["lookback_days"])
    raise AirflowFailException("Give either date_from and date_to, or lookback_days.")


def _between(date_from: object, date_to: object) -> DayRange:
    first = parse_day(date_from, "date_from")
    last = parse_day(date_to, "date_to")
    if first > last:
        raise AirflowFailException(f"date_from ({first}) is after date_to ({last}).")
    _check_length((last - first).days + 1)
    return DayRange(first, last)


def _days_before(due_on: date | None, lookback_days: object) -> DayRange:
    count = _read_count(lookback_days, "lookback_days")
    _check_length(count)
    if due_on is None:
        raise AirflowFailException("lookback_days needs the run's date, and the context has no logical_date.")
    return DayRange(due_on - timedelta(days=count), due_on - timedelta(days=1))


def _read_count(value: object, name: str) -> int:
    text = str(value).strip()
    if not text.isdecimal() or int(text) < 1:
        raise AirflowFailException(f"{name} must be a whole number from 1, not {value!r}.")
    return int(text)


def _check_length(days: int) -> None:
    if days > MAX_DAYS:
        raise AirflowFailException(f"The range has {days} days. The limit is ten years ({MAX_DAYS} days).")
