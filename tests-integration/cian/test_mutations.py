"""The tests can fail: each promise is broken in a copy of the package, and the test that guards it must notice."""

import re

import pytest
from faults.trial import run_mutated

from quickstart import ROOT

pytestmark = pytest.mark.full

PACKAGE = ROOT / "packages/airflow-provider-cian/src/airflow_provider_cian"
UNIT = "packages/airflow-provider-cian/tests"
PROPERTIES, SNAPSHOTS = f"{UNIT}/test_properties.py", "tests-integration/cian/test_snapshots.py"
# The file, its sound text, the broken text, and the test's file and a part of its name.
MUTATIONS = {
    "time stays in its own zone": ("values.py", ".astimezone(MOSCOW)", "", PROPERTIES, "any_spelling"),
    "an id may hold a slash": ("accounts.py", r'r"[^\w-]"', r'r"[^\w/-]"', PROPERTIES, "safe_name"),
    "Parquet rounds money": ("formats.py", "pa.float64()", "pa.float32()", PROPERTIES, "what_was_sent"),
    "an old snapshot wins": ("postgres.py", "loaded > self._snapshot_ts", "False", SNAPSHOTS, "newest"),
    "equal records count once": ("postgres.py", "EXCEPT ALL", "EXCEPT", SNAPSHOTS, "newest"),
    "a day takes two transactions": (
        "postgres.py",
        'f"DELETE FROM {{records}} WHERE {_THIS_DAY}",',
        'f"DELETE FROM {{records}} WHERE {_THIS_DAY}", "COMMIT",',
        "tests-integration/cian/test_postgres.py",
        "kill_in_mid_load",
    ),
    "the old file goes before the new one is ready": (
        "storage.py",
        "self.remove_drafts(name)",
        "path.unlink(missing_ok=True)",
        f"{UNIT}/test_day_operator.py",
        "survives",
    ),
    "a file has no owner": ("files.py", "if owner != mine:", "if False:", f"{UNIT}/test_day_operator.py", "anothers"),
    "a retry trusts its notes": (
        "collect.py",
        " or not self._destination.still_has(receipt)",
        "",
        f"{UNIT}/test_range_operator.py",
        "what_is_missing",
    ),
    "phones stay in errors": ("privacy.py", '"[phone]"', "found[0]", f"{UNIT}/test_hook.py", "echoed"),
    "there is no pace": (
        "pace.py",
        "INTERVAL_SECONDS - elapsed",
        "0",
        f"{UNIT}/test_shared_state.py",
        "share_a_pace",
    ),
}


@pytest.mark.parametrize(("file", "sound", "broken", "tests", "name"), MUTATIONS.values(), ids=MUTATIONS)
def test_a_broken_promise_is_caught(tmp_path, file, sound, broken, tests, name):
    output = run_mutated(PACKAGE, tmp_path, file, sound, broken, ROOT / tests, "-k", name)
    assert re.search(f"FAILED .*{name}", output), output[-2000:]
