"""The model can fail: each promise is broken in a copy of the package, and a history must say which."""

import re
from pathlib import Path

import pytest
from faults.trial import run_mutated
from model.world import PACKAGE

pytestmark = pytest.mark.full

# The file, its sound text, the broken text, and the complaint.
MUTATIONS = {
    "the run id is not the partition's": (
        "target.py",
        "{utc(partition).isoformat()}",
        "{utc(partition)}",
        "a duplicate is possible",
    ),
    "a failure is delivered": (
        "plan.py",
        "case RunState.SUCCESS, None:",
        "case RunState.SUCCESS | RunState.FAILED, None:",
        "wrongly released",
    ),
    "a mirrored failure may start": ("target.py", "_iso(_NEVER)", "None", "wrongly released"),
    "one index stands for a mapped task": (
        "origins/airflow_runs.py",
        'all(state == "success"',
        'any(state == "success"',
        "wrongly released",
    ),
    "a gap is not looked up at the source": (
        "observe.py",
        "for gap in gaps[alias]\n",
        "for gap in ()\n",
        "wrongly released",
    ),
    "nothing is withdrawn": (
        "observe.py",
        "withdraw=self._settings.withdraw",
        "withdraw=False",
        "wrongly released|out of step",
    ),
    "a real DAG is taken for a proxy": ("target.py", "elif TAG not in", "elif False and TAG not in", "wrong problems"),
    "a release by hand is taken for ours": (
        "target.py",
        "in self._released_by_hand(mirrors)",
        "in ()",
        "someone else's run",
    ),
    "marks are ignored": ("window.py", "min(self.start, mark or self.start)", "self.start", "lost|wrongly|out of step"),
    "a mark passes a problem": (
        "operators/proxy.py",
        "set(aliases) - {problem.alias for problem in report.problems}",
        "set(aliases)",
        "lost|wrongly|out of step",
    ),
    "states set by hand go unseen": (
        "origins/airflow_runs.py",
        " + marked.read(EVER, request.page_size)",
        "",
        "lost|wrongly|out of step",
    ),
    "paging stops after one page": (
        "paging.py",
        "if total <= len(rows) != page_size or not rows:",
        "if True:",
        "lost|out of step",
    ),
    "a delivered run is made again": (
        "plan.py",
        "case RunState.SUCCESS, ProxyState.FAILED |",
        "case RunState.SUCCESS, ProxyState.GREEN | ProxyState.FAILED |",
        "a further collection writes again",
    ),
    "an old reading is written": ("target.py", "raise StalePlanError", "pass", "lost|wrongly"),
    "unreadable marks count as missing": ("marks.py", "self._look_up()", "Variable.get(self.key)", "lost"),
    "two failed lookups count as missing": ("marks.py", "_LOOKUPS = 5", "_LOOKUPS = 2", "lost"),
}


@pytest.mark.parametrize(("file", "sound", "broken", "complaint"), MUTATIONS.values(), ids=MUTATIONS)
def test_a_broken_promise_is_caught(tmp_path, file, sound, broken, complaint):
    tests = [Path(__file__).with_name(name) for name in ("test_races.py", "test_histories.py")]
    output = run_mutated(PACKAGE, tmp_path, file, sound, broken, *tests)
    assert re.search(f"AssertionError: ({complaint})", output), output[-2000:]
