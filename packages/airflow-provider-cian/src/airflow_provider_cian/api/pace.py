"""Cian's limit of ten requests a second for each token, kept by all tasks on a host together."""

import threading
import time

from .state import SharedValue

# Above 0.1, because requests that leave evenly do not arrive evenly.
INTERVAL_SECONDS = 0.11
LOCK_TIMEOUT_SECONDS = 2.0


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
                time.sleep(_seconds_left(last_sent))
                with last_sent.locked(LOCK_TIMEOUT_SECONDS):
                    if not _seconds_left(last_sent):
                        last_sent.set(time.time())
                        return


def _seconds_left(last_sent: SharedValue) -> float:
    sent: float = last_sent.get(float) or 0
    elapsed = time.time() - sent
    if elapsed < 0:  # The clock was set back.
        return 0
    return max(0, INTERVAL_SECONDS - elapsed)
