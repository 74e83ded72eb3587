import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from dagrun_proxy.engine.target.ownership import proxy_run_id
from dagrun_proxy.models import Problem, RunState
from dagrun_proxy.status.aliases import Alias, gather_aliases
from dagrun_proxy.status.missing import why_missing
from dagrun_proxy.status.notes import AliasNotes, Notes, Waiting
from dagrun_proxy.status.stored import StoredCollector, StoredDag, StoredRun
from dagrun_proxy.status.wait import Ask, explain_wait
from dagrun_proxy.ui.sensor import last_poke

DATE = datetime(2026, 3, 2, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
COLLECTED = DATE + DAY
FAILED = Waiting(DATE, RunState.FAILED, "noted")


def ours(state="success", task="success", queued=DATE, **conf):
    conf = {"origin": "airflow", "origin_job_id": "job", "source_run_id": "r", **conf}
    return StoredRun(proxy_run_id("a", DATE), state, task, queued, json.dumps(conf), None, "done")


def alias_with(run=None, waiting=None):
    noted = AliasNotes("a", "job", waiting=[waiting] if waiting else [])
    dag = StoredDag(is_proxy=True, is_paused=False)
    collector = StoredCollector(Notes("relay", "collect", "source", COLLECTED, COLLECTED, [noted], []), dag)
    return Alias("a", dag, collector, noted, runs={DATE: run} if run else {})


@pytest.mark.parametrize(
    ("run", "waiting", "status", "reason"),
    [
        (None, None, "absent", "no upstream run is on record"),
        (ours(), None, "released", "succeeded upstream"),
        (ours(queued=COLLECTED + HOUR), FAILED, "released", "succeeded upstream"),
        (ours(), FAILED, "released", "upstream run noted failed"),
        (ours(task="skipped"), None, "stuck", "the next collection repairs it"),
        (ours(task="failed"), None, "stuck", "has not succeeded"),
        (ours("failed", "failed"), None, "stuck", "the proxy run failed: clear it"),
        (ours("failed", "failed", mirrored_failure=True), None, "failed", "upstream run r failed"),
        (ours("queued", None, mirrored_failure=True), None, "failed", "upstream run r failed"),
        (ours(origin_job_id="other"), None, "manual", "released by the run"),
        (ours("failed")._replace(run_id="by_hand"), None, "stuck", "is on record; the failed run by_hand holds"),
        (None, Waiting(DATE, RunState.SUCCESS, "r", None, DATE + HOUR), "stuck", "at Mar 02 01:00, and the collector"),
    ],
)
def test_a_cell_says_only_what_is_stored(run, waiting, status, reason):
    cell = alias_with(run, waiting).cell(DATE)
    assert cell.status == status
    assert reason in cell.reason


def test_a_run_id_cannot_supply_the_link_to_its_source():
    run_id = "x](https://other.example)."
    linked = ours()._replace(note=f"`job` succeeded at the source: [{run_id}](https://source.example/1).")
    unlinked = ours()._replace(note=f"`job` succeeded at the source: `{run_id}`.")
    assert [alias_with(run).cell(DATE).url for run in (linked, unlinked)] == ["https://source.example/1", None]


@pytest.mark.parametrize(
    ("days", "asked", "reason"),
    [
        ([0, 1, 2], 2 * DAY + timedelta(microseconds=5), "lies 5 microseconds after"),
        ([0, 7, 14], 16 * DAY, "lies 2 days after"),
        ([0, 1, 1.3, 2, 3], 3 * DAY + HOUR, "lies 1 hour after"),
        ([0, 31, 61], 92 * DAY, "yet"),
        ([0, 1, 2], 9 * DAY, "yet"),
        ([0], HOUR, "yet"),
        ([3, 4, 5], 7 * DAY - HOUR, "yet"),  # New York's clocks went forward on the day before
        ([24, 25, 26], 28 * DAY - HOUR, "yet"),  # and then Berlin's
        ([24, 25, 26], 28 * DAY + HOUR, "lies 1 hour after"),
        ([0, 1, 3], 2 * DAY, "earlier and later ones"),
        ([0, 1, 2], -DAY, "before every partition"),
        ([], DAY, "No partition"),
    ],
)
def test_a_missing_date_is_judged_by_its_neighbours(days, asked, reason):
    assert reason in why_missing(DATE + asked, [DATE + number * DAY for number in days]).text


@pytest.mark.parametrize(
    ("ask", "run", "reason"),
    [
        (Ask("a", ("done",), dates=(DATE,)), ours(), "is released"),
        (Ask("a", ("done",), dates=(DATE, DATE + DAY)), ours(), "for this date yet"),
        (Ask("a", ("done",), dates=(DATE,)), ours()._replace(task_id="old"), "had another id"),
        (Ask("a", ("load",)), ours(), "does not have"),
        (Ask("a", group_id="group"), ours(), "has no groups"),
        (Ask("a", dates=(DATE,), allowed_states=("failed",)), ours(), "leave out `success`"),
        (Ask("a", dates=(DATE,)), ours("failed", mirrored_failure=True), "waits for its failed run"),
    ],
)
def test_a_wait_has_one_main_reason(ask, run, reason):
    assert reason in explain_wait(ask, alias_with(run), ["done"]).verdict.text


def collector_of(name, collected_at, *, problem=None, is_paused=False):
    problems = [Problem("source", "a", problem)] if problem else []
    notes = Notes(name, "collect", "source", collected_at, None, [AliasNotes("a", "job")], problems)
    return StoredCollector(notes, StoredDag(is_proxy=False, is_paused=is_paused))


def test_an_alias_has_the_problems_of_all_its_working_collectors():
    collectors = [
        collector_of("broken", DATE, problem="refused"),
        collector_of("sound", DATE + HOUR),
        collector_of("retired", DATE + DAY, problem="outdated", is_paused=True),
    ]

    alias = gather_aliases({"a": StoredDag(is_proxy=True, is_paused=False)}, collectors)["a"]

    assert alias.collector.notes.dag_id == "sound"
    assert [notice.text for notice in alias.notices(COLLECTED)] == ["The last collection reported: refused"]


def test_the_last_poke_tells_what_is_asked_for():
    dates = "2026-03-02T03:00:00+03:00,2026-03-03T00:00:00+00:00"
    of_dag = f"Poking for DAG 'a' on {dates} ... "
    of_tasks = f"Poking for tasks ['x', 'y'] in dag a on {dates} ... "
    of_group = f"Poking for task_group 'g' in dag 'a' on {dates} ... "
    both = (DATE, DATE + DAY)
    assert last_poke([of_tasks, of_dag, "other"]) == Ask("a", dates=both)
    assert last_poke([of_tasks]) == Ask("a", ("x", "y"), dates=both)
    assert last_poke([of_group]) == Ask("a", group_id="g", dates=both)
    assert last_poke(["Poking for DAG 'a' on ***-03-02 ... "]) is None


def test_loading_the_plugin_does_not_load_the_page():
    code = "import sys, dagrun_proxy.ui.plugin; print(*sorted(name for name in sys.modules if 'dagrun_proxy.' in name))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1].split() == ["dagrun_proxy.models", "dagrun_proxy.ui", "dagrun_proxy.ui.plugin"]
