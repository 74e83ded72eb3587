"""Cian's limit of ten requests a second for each token, kept by all tasks on a host together."""

import time

from .state import SharedValue

# Above 0.1, because requests that leave evenly do not arrive evenly.
INTERVAL_SECONDS = 0.11
LOCK_TIMEOUT_SECONDS = 2.0


def wait_for_turn(token_key: object) -> None:
    """Return when a request may be sent with this token."""
    last_sent = SharedValue("pace", token_key)
    # Booking a later slot would be fairer, but tasks that wake late on a busy host would then send together.
    while True:
        with last_sent.locked(LOCK_TIMEOUT_SECONDS):
            now = time.time()
            elapsed = now - (last_sent.get(float) or 0)
            if not 0 <= elapsed < INTERVAL_SECONDS:
                last_sent.set(now)
                return
        time.sleep(INTERVAL_SECONDS - elapsed)
