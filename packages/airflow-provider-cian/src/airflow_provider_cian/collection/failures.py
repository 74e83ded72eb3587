"""Days that could not be delivered, and the one error that lists them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._compat import AirflowException, AirflowFailException
from ..api.privacy import safe_text
from ..api.records import RecordError

MAX_SHOWN = 40


@dataclass(frozen=True)
class Failure:
    label: str | None
    date: str
    error: AirflowException

    @property
    def cause(self) -> str:
        """The error's text, naming the cabinet once."""
        text = str(self.error)
        cabinet = f"cabinet {self.label!r}"
        if self.label is None or cabinet in text:
            return text
        return f"{cabinet}: {text}"


def safe_copy(error: Exception, who: str, day: str) -> AirflowException:
    """Copy an error without its traceback, which keeps a day's records in memory, and without any phone number."""
    if isinstance(error, AirflowException):
        return type(error)(str(error))
    if isinstance(error, RecordError):
        return AirflowException(f"{who}: Cian's answer for {day} cannot be read: {error}.")
    return AirflowException(f"{who}: {type(error).__name__}: {safe_text(error)}")


def summarise(failures: Sequence[Failure], total: int) -> AirflowException:
    """Make one error of all failures. It lets the task be retried if any of them would."""
    if total == 1:
        return failures[0].error
    days_by_cause: dict[str, list[str]] = {}
    for failure in failures:
        days_by_cause.setdefault(failure.cause, []).append(failure.date)
    entries = [f"- {cause}\n  on {', '.join(_shortened(days))}" for cause, days in days_by_cause.items()]
    message = "\n".join([f"{len(failures)} of {total} cabinet-days failed:", *_shortened(entries)])
    if all(isinstance(failure.error, AirflowFailException) for failure in failures):
        return AirflowFailException(message)
    return AirflowException(message)


def _shortened(items: list[str]) -> list[str]:
    shown = items[:MAX_SHOWN]
    more = len(items) - MAX_SHOWN
    if more > 0:
        shown.append(f"and {more} more")
    return shown
