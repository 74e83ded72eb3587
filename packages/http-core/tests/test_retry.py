import pytest

from http_core import HttpError, Retry
from http_core.errors import TransientError
from http_core.retry import FREE_429S_AFTER_SUCCESS, RateLimit


def failing(statuses, meanwhile=lambda: None):
    """An attempt that fails with each status in turn, and then succeeds."""
    remaining = list(statuses)

    def attempt():
        meanwhile()
        if remaining:
            raise TransientError("GET", "/things", remaining.pop(0), "Not now")
        return "done"

    return attempt


@pytest.fixture
def limited(clock):
    return Retry(sleep=clock.sleep, now=lambda: clock.time, rate_limit=RateLimit())


def test_a_429_costs_no_attempt_while_other_requests_succeed(limited, clock):
    assert limited.run(failing([429] * 50, meanwhile=lambda: limited.run(failing([])))) == "done"
    assert clock.waits == pytest.approx([1] * 50, rel=0.21)


def test_a_server_that_only_answers_429_gets_four_requests(limited, clock):
    with pytest.raises(HttpError, match="429 after 4 attempts"):
        limited.run(failing([429] * 50))
    assert clock.waits == pytest.approx([1, 2, 4], rel=0.21)


def test_429s_count_again_once_nothing_succeeds(limited):
    limited.run(failing([]))
    with pytest.raises(HttpError, match=f"after {FREE_429S_AFTER_SUCCESS + 4} attempts"):
        limited.run(failing([429] * 50))


def test_other_failures_always_count(limited):
    with pytest.raises(HttpError, match="500 after 8 attempts"):
        limited.run(failing([429, 500] * 9, meanwhile=lambda: limited.run(failing([]))))


def test_every_429_is_announced(clock):
    announced = []
    retry = Retry(sleep=clock.sleep, rate_limit=RateLimit(on_throttled=lambda: announced.append(len(clock.waits))))
    retry.run(failing([429, 500, 429]))
    assert announced == [0, 2]


def test_each_retry_is_logged(clock, caplog):
    clock.retry.run(failing([503, 429]))
    first, second = clock.waits
    assert caplog.messages == [
        f"GET /things failed with status 503: Not now. That was attempt 1; the next is in {first:.1f} s",
        f"GET /things failed with status 429: Not now. That was attempt 2; the next is in {second:.1f} s",
    ]
