"""Which days a task collects."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from .._compat import AirflowFailException
from ..api.values import MOSCOW, read_day
from .run_info import RunInfo

MAX_DAYS = 3653  # Ten years.
MAX_MONTHS = 120
CATCH_UP_DAYS = 90
ONE_DAY = timedelta(days=1)


class DayPlan(NamedTuple):
    """The days of one load into a destination that remembers its loads."""

    to_fetch: list[str]
    to_note: list[str]
    """Noted as unfinished before any is fetched, so that even a killed task leaves a trace of what it missed."""


@dataclass(frozen=True)
class DayRange:
    """The days from ``first`` to ``last``, both included."""

    first: date
    last: date
    catches_up: bool = False
    """Whether a destination that remembers its loads should add the earlier days that it missed."""

    @property
    def days(self) -> list[str]:
        """The days as ``YYYY-MM-DD``, oldest first."""
        numbers = range(self.first.toordinal(), self.last.toordinal() + 1)
        return [date.fromordinal(number).isoformat() for number in numbers]

    def without_future(self) -> DayRange:
        return replace(self, last=min(self.last, today_in_moscow()))

    def plan(self, newest_stored: date | None, unfinished: Set[str]) -> DayPlan:
        """A load of given dates leaves the gap before them alone, and must not hide it from the next lookback."""
        due = self.missed_days(newest_stored, unfinished) + self.days
        return DayPlan(to_fetch=due if self.catches_up else self.days, to_note=due)

    def missed_days(self, newest_stored: date | None, unfinished: Set[str]) -> list[str]:
        """The days shortly before the range that are unfinished, or lie in the gap after the newest stored day."""
        within_reach = DayRange(self.first - timedelta(days=CATCH_UP_DAYS), self.first - ONE_DAY).without_future()
        missed = []
        for day in within_reach.days:
            is_in_gap = newest_stored is not None and day > newest_stored.isoformat()
            if is_in_gap or day in unfinished:
                missed.append(day)
        return missed


def today_in_moscow() -> date:
    return datetime.now(MOSCOW).date()


def first_of_month(day: date, *, months_back: int) -> date:
    first = day.replace(day=1)
    for _ in range(months_back):
        first = (first - ONE_DAY).replace(day=1)
    return first


def parse_day(value: object, name: str) -> date:
    try:
        return read_day(value, name)
    except ValueError as error:
        raise AirflowFailException(str(error)) from None


def choose_range(run: RunInfo, **parameters: object) -> DayRange:
    """Read an operator's range parameters. A blank one, as a template may leave it, counts as not given."""
    given = {name for name, value in parameters.items() if value is not None and str(value).strip()}
    if given == {"date_from", "date_to"}:
        return days_between(parameters["date_from"], parameters["date_to"])
    if given == {"lookback_days"}:
        return _days_before(run, parameters["lookback_days"])
    if given == {"lookback_months"}:
        return _months_before(run, parameters["lookback_months"])
    raise AirflowFailException("Give either date_from and date_to, or lookback_days, or lookback_months.")


def days_between(date_from: object, date_to: object, names: tuple[str, str] = ("date_from", "date_to")) -> DayRange:
    """``names`` are what the user calls the two ends."""
    from_name, to_name = names
    first = parse_day(date_from, from_name)
    last = parse_day(date_to, to_name)
    if first > last:
        raise AirflowFailException(f"{from_name} ({first}) is after {to_name} ({last}).")
    _check_length((last - first).days + 1)
    return DayRange(first, last)


def _days_before(run: RunInfo, lookback_days: object) -> DayRange:
    count = _read_count(lookback_days, "lookback_days")
    _check_length(count)
    due_on = _due_on(run)
    return DayRange(due_on - timedelta(days=count), due_on - ONE_DAY, catches_up=not run.is_backfill)


def _months_before(run: RunInfo, lookback_months: object) -> DayRange:
    count = _read_count(lookback_months, "lookback_months")
    if count >= MAX_MONTHS:
        raise AirflowFailException(f"lookback_months={count} and the current month exceed the limit of ten years.")
    due_on = _due_on(run)
    return DayRange(first_of_month(due_on, months_back=count), due_on - ONE_DAY, catches_up=not run.is_backfill)


def _due_on(run: RunInfo) -> date:
    if run.due_on is None:
        raise AirflowFailException("A lookback needs the run's date, and the context has no logical_date.")
    return run.due_on


def _read_count(value: object, name: str) -> int:
    text = str(value).strip()
    if not text.isdecimal() or int(text) < 1:
        raise AirflowFailException(f"{name} must be a whole number from 1, not {value!r}.")
    return int(text)


def _check_length(days: int) -> None:
    if days > MAX_DAYS:
        raise AirflowFailException(f"The range has {days} days. The limit is ten years ({MAX_DAYS} days).")
