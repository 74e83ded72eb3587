"""Generated histories: seeded and few by default. HISTORIES=2000 searches further, with new ones each time."""

import os

from hypothesis import HealthCheck, Phase, settings
from model.histories import Histories

TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", 60)),
    derandomize="HISTORIES" not in os.environ,
    stateful_step_count=40,
    phases=[Phase.generate],  # shrinking takes minutes, and a history is short enough to read
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
