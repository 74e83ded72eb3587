"""The tests can fail: each promise is broken on purpose, and the test that guards it must notice."""

import re
from datetime import timezone
from pathlib import Path
from typing import NamedTuple

import pytest
from planting import Fault, run_with_fault

from quickstart import ROOT

pytestmark = pytest.mark.full

UNIT = ROOT / "packages/airflow-provider-cian/tests"
HERE = Path(__file__).parent


class Mutation(NamedTuple):
    fault: Fault
    test_file: Path
    test_name: str


def breaking(target, spoil, test_file, test_name):
    return Mutation(Fault(f"airflow_provider_cian.{target}", spoil), test_file, test_name)


def returning(value):
    return lambda sound: lambda *args, **kwargs: value


def keep_slashes(sound):
    return lambda value: "/".join(map(sound, str(value).split("/")))


def round_money(sound):
    def column(kind, values):
        array = sound(kind, values)
        return array.cast("float32", safe=False) if kind.name == "money" else array

    return column


def forget_the_snapshot(sound):
    def lock_day(db):
        entry = sound(db)
        if entry.snapshot_ts is None:
            return entry
        return entry._replace(snapshot_ts=entry.snapshot_ts.replace(year=2000))

    return lock_day


def drop_equal_records(sound):
    def stage(db, fresh):
        fresh.csv = b"".join(dict.fromkeys(fresh.csv.splitlines(keepends=True)))
        sound(db, fresh)

    return stage


def commit_early(sound):
    def write_differences(db):
        counts = sound(db)
        db.run("COMMIT")
        return counts

    return write_differences


def remove_first(sound):
    def draft_of(path):
        path.unlink(missing_ok=True)
        return sound(path)

    return draft_of


PROPERTIES, DAY_OPERATOR = UNIT / "test_properties.py", UNIT / "test_day_operator.py"
POSTGRES, MASS_CHANGES = HERE / "test_postgres.py", HERE / "test_mass_changes.py"
MUTATIONS = {
    "time is in the wrong zone": breaking("api.values:MOSCOW", lambda _: timezone.utc, PROPERTIES, "any_spelling"),
    "an id may hold a slash": breaking("accounts:sanitize_id", keep_slashes, PROPERTIES, "two_folders"),
    "Parquet rounds money": breaking("destinations.files.formats:_arrow_column", round_money, PROPERTIES, "was_sent"),
    "an old snapshot wins": breaking(
        "destinations.postgres.ledger:lock_day", forget_the_snapshot, HERE / "test_snapshots.py", "newest"
    ),
    "equal records count once": breaking(
        "destinations.postgres.comparison:stage", drop_equal_records, POSTGRES, "multisets"
    ),
    "a day takes two transactions": breaking(
        "destinations.postgres.comparison:write_differences", commit_early, POSTGRES, "last_step"
    ),
    "the old file goes before the new one is ready": breaking(
        "destinations.files.drafts:draft_of", remove_first, DAY_OPERATOR, "survives"
    ),
    "a file has no owner": breaking("destinations.files.owners:claim_file", returning(None), DAY_OPERATOR, "anothers"),
    "a retry trusts its notes": breaking(
        "destinations.files.day_files:DayFiles.still_has",
        returning(True),
        UNIT / "test_range_operator.py",
        "what_is_missing",
    ),
    "phones stay in errors": breaking("api.privacy:without_phones", lambda _: str, UNIT / "test_hook.py", "echoed"),
    "there is no pace": breaking("api.pace:_seconds_left", returning(0), UNIT / "test_shared_state.py", "share_a_pace"),
    "a mass change loads": breaking(
        "destinations.mass_change:is_mass_change", returning(False), MASS_CHANGES, "renamed_price"
    ),
    "a small cabinet may lose all its spend": breaking(
        "destinations.mass_change:_has_no_spend_left", returning(False), MASS_CHANGES, "small_cabinet"
    ),
    "a renamed cabinet is a new one": breaking(
        "destinations.known_cabinets:former_name", returning(None), HERE / "test_postgres_commands.py", "stored_twice"
    ),
    "files take swapped tokens": breaking(
        "destinations.files.tokens:TokenCheck._check_changed_token", returning(None), DAY_OPERATOR, "swapped"
    ),
    "any new token will do": breaking(
        "destinations.token_change:check_new_token", returning(None), MASS_CHANGES, "another_cabinets_token"
    ),
    "an edit by hand is Cian's": breaking(
        "destinations.postgres.ledger:was_edited", returning(False), HERE / "test_postgres_rows.py", "by_hand"
    ),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_promise_is_caught(tmp_path, name):
    _, test_file, test_name = MUTATIONS[name]
    output = run_with_fault("cian.test_mutations:MUTATIONS", name, test_file, "-k", test_name, f"--basetemp={tmp_path}")
    assert re.search(f"FAILED .*{test_name}", output), output[-2000:]
