"""The exceptions that leave this package."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

# Public in every Airflow 3, though newer releases only re-export them here.
from airflow.exceptions import AirflowException, AirflowNotFoundException  # type: ignore[attr-defined]

from dagrun_proxy.models import Problem

try:
    from airflow.sdk.exceptions import AirflowFailException, TaskDeferralError, TaskDeferralTimeout
except ImportError:  # Airflow 3.1
    from airflow.exceptions import (  # type: ignore[no-redef]
        AirflowFailException,
        TaskDeferralError,
        TaskDeferralTimeout,
    )

__all__ = [
    "AirflowApiError",
    "AirflowException",
    "AirflowNotFoundException",
    "CollectionError",
    "FinalCollectionError",
    "TaskDeferralError",
    "TaskDeferralTimeout",
    "describe",
]


class AirflowApiError(AirflowException):
    """A connection is unusable, or a request through it failed. `status` is `None` without an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class CollectionError(AirflowException):
    """Everything deliverable was delivered, and `problems` remain."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        super().__init__("\n".join(["Not everything could be delivered:", *describe(problems)]))


class FinalCollectionError(CollectionError, AirflowFailException):
    """The problems outlasted a watch. The task is not retried, since that would hold up the next run's watch."""


def describe(problems: Iterable[Problem]) -> list[str]:
    """List problems one to a line. An outage gives one line, not one for each alias."""
    aliases: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for problem in problems:
        aliases[problem.side, problem.reason][problem.alias] = None
    return [str(Problem(side, ", ".join(names), reason)) for (side, reason), names in aliases.items()]
