"""When to try again, and how long to wait first."""

import logging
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

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAIT_SECONDS = 300
MAX_TOTAL_SECONDS = 900
FREE_429S_AFTER_SUCCESS = 10


@dataclass
class RateLimit:
    """What the requests under one rate limit know of each other.

    While some of them succeed, a 429 only means that others had their turn, and costs no attempt.
    """

    on_throttled: Callable[[], None] = lambda: None
    """Called at every 429. The place to slow down."""
    successes: int = 0


@dataclass(frozen=True)
class Retry:
    """Exponential back-off with jitter, bounded in attempts and in total time. Each retry is logged."""

    attempts: int = 4
    first_wait: float = 1.0
    sleep: Callable[[float], None] = time.sleep
    now: Callable[[], float] = time.time
    rate_limit: RateLimit | None = None
    """Without it, a 429 costs an attempt like any other failure."""

    def run(self, attempt: Callable[[], T]) -> T:
        """Call ``attempt`` until it succeeds, fails for good, or reaches a bound."""
        deadline = self.now() + MAX_TOTAL_SECONDS
        failures = _Failures(self.rate_limit)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            after=lambda state: failures.add(_error_of(state)),
            stop=lambda state: failures.counted >= self.attempts or self.now() >= deadline,
            wait=lambda state: self._wait(_error_of(state), failures.counted),
            before_sleep=_log_retry,
            sleep=self.sleep,
            reraise=True,
        )
        try:
            result = retrying(attempt)
        except HttpError as error:
            # No longer transient: a failed login must not be retried again by the request that needed it.
            attempts = max(error.attempts, retrying.statistics["attempt_number"])
            raise HttpError(error.method, error.path, error.status, error.reason, attempts) from None
        if self.rate_limit is not None:
            self.rate_limit.successes += 1
        return result

    def _wait(self, error: TransientError, counted_failures: int) -> float:
        asked = self._seconds_until(error.retry_after or "")
        if asked > MAX_WAIT_SECONDS:
            error.reason += f"; the server asks for a wait of {asked:.0f} s, above the limit of {MAX_WAIT_SECONDS} s"
            raise error
        if asked > 0:
            return asked
        doublings = max(counted_failures - 1, 0)
        return self.first_wait * 2.0**doublings * random.uniform(0.8, 1.2)

    def _seconds_until(self, retry_after: str) -> float:
        """Read ``Retry-After`` as seconds or as a date. Nonsense gives 0."""
        with suppress(ValueError, OverflowError):
            if retry_after.replace(".", "", 1).isdigit():
                return float(retry_after)
            moment = parsedate_to_datetime(retry_after)
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() - self.now()
        return 0


class _Failures:
    """Counts the failures of one request that cost an attempt."""

    def __init__(self, rate_limit: RateLimit | None) -> None:
        self.counted = 0
        self._rate_limit = rate_limit
        self._successes_seen = 0
        self._free_429s = 0

    def add(self, error: TransientError) -> None:
        if error.status != 429 or self._rate_limit is None:
            self.counted += 1
            return
        self._rate_limit.on_throttled()
        if self._rate_limit.successes != self._successes_seen:
            self._successes_seen = self._rate_limit.successes
            self._free_429s = FREE_429S_AFTER_SUCCESS
        if self._free_429s > 0:
            self._free_429s -= 1
        else:
            self.counted += 1


def _error_of(state: tenacity.RetryCallState) -> TransientError:
    return cast("TransientError", state.outcome and state.outcome.exception())


def _log_retry(state: tenacity.RetryCallState) -> None:
    wait = state.next_action.sleep if state.next_action else 0
    log.warning("%s. That was attempt %d; the next is in %.1f s", _error_of(state), state.attempt_number, wait)
