"""Cian's limit of ten requests a second for each token, kept by all tasks on a host together."""

import threading
import time

from .state import SharedValue

# Above 0.1, because requests that leave evenly do not arrive evenly.
INTERVAL_SECONDS = 0.11
LOCK_TIMEOUT_SECONDS = 2.0
# A 429 means that other hosts use the token too. Each one stretches the interval, and each request shrinks it again,
# so that the hosts settle on their shares with about one request in ten refused.
STRETCH = 1.5
SHRINK = 0.95
MAX_SLOWDOWN = 8.0


class Pace:
    """One token's turns. Threads may share it."""

    def __init__(self, token_key: object) -> None:
        self._token_key = token_key
        self._queue = threading.Lock()  # One thread at a time watches the file.

    def wait_for_turn(self) -> None:
        """Return when a request may be sent."""
        last_sent = SharedValue("pace", self._token_key)
        # Booking a later slot would be fairer, but tasks that wake late on a busy host would then send together.
        with self._queue:
            while True:
                interval = INTERVAL_SECONDS * self._slowdown()
                time.sleep(_seconds_left(last_sent, interval))
                with last_sent.locked(LOCK_TIMEOUT_SECONDS):
                    if not _seconds_left(last_sent, interval):
                        last_sent.set(time.time())
                        self._scale_slowdown(SHRINK)
                        return

    def slow_down(self) -> None:
        with SharedValue("pace", self._token_key).locked(LOCK_TIMEOUT_SECONDS):
            self._scale_slowdown(STRETCH)

    def _slowdown(self) -> float:
        return _within_bounds(SharedValue("slowdown", self._token_key).get(float) or 1)

    def _scale_slowdown(self, factor: float) -> None:
        old = self._slowdown()
        new = _within_bounds(old * factor)
        if new != old:
            SharedValue("slowdown", self._token_key).set(new)


def _within_bounds(slowdown: float) -> float:
    return min(max(slowdown, 1.0), MAX_SLOWDOWN)


def _seconds_left(last_sent: SharedValue, interval: float) -> float:
    sent: float = last_sent.get(float) or 0
    elapsed = time.time() - sent
    if elapsed < 0:  # The clock was set back.
        return 0
    return max(0, interval - elapsed)
