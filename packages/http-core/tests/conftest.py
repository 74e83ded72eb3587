import pytest

from http_core import Retry


class Clock:
    def __init__(self):
        self.time = 1_800_000_000.0
        self.waits = []
        self.retry = Retry(sleep=self.sleep, now=lambda: self.time)

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.time += seconds


@pytest.fixture
def clock():
    return Clock()
