"""When to try again, and how long to wait first."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timezone
from email.utils import parsedate_to_datetime
from typing import TypeVar, cast

import tenacity

from .errors import HttpError, TransientError

T = TypeVar("T")

MAX_WAIT_SECONDS = 300
MAX_TOTAL_SECONDS = 900


@dataclass(frozen=True)
class Retry:
    """Exponential back-off with jitter, bounded in attempts and in total time."""

    attempts: int = 4
    first_wait: float = 1.0
    sleep: Callable[[float], None] = time.sleep
    now: Callable[[], float] = time.time

    def run(self, attempt: Callable[[], T]) -> T:
        """Call ``attempt`` until it succeeds, fails for good, or reaches a bound."""
        deadline = self.now() + MAX_TOTAL_SECONDS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=lambda state: state.attempt_number >= self.attempts or self.now() >= deadline,
            wait=self._wait,
            sleep=self.sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except HttpError as error:
            # No longer transient: a failed login must not be retried again by the request that needed it.
            attempts = max(error.attempts, retrying.statistics["attempt_number"])
            raise HttpError(error.method, error.path, error.status, error.reason, attempts) from None

    def _wait(self, state: tenacity.RetryCallState) -> float:
        error = cast("TransientError", state.outcome and state.outcome.exception())
        asked = self._seconds_until(error.retry_after or "")
        if asked > MAX_WAIT_SECONDS:
            error.reason += f"; the server asks for a wait of {asked:.0f} s, above the limit of {MAX_WAIT_SECONDS} s"
            raise error
        if asked > 0:
            return asked
        return self.first_wait * 2.0 ** (state.attempt_number - 1) * random.uniform(0.8, 1.2)

    def _seconds_until(self, retry_after: str) -> float:
        """Read ``Retry-After`` as seconds or as a date. Nonsense gives 0."""
        with suppress(ValueError, OverflowError):
            if retry_after.replace(".", "", 1).isdigit():
                return float(retry_after)
            moment = parsedate_to_datetime(retry_after)
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() - self.now()
        return 0
