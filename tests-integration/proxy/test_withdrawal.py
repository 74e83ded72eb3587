"""The state table, cell by cell, and the rules about deleting."""

from functools import partial

import pytest
from model.shorthand import ago, collect, day, follow

from dagrun_proxy.engine import collection
from dagrun_proxy.errors import CollectionError

GREEN, FAILED, GONE, SAME = "a new green run", "a new failed run", "no run", "the same run"
COLUMNS = ("none", "green", "failed", "foreign")
TABLE = {
    "success": (GREEN, SAME, GREEN, SAME),
    "running": (GONE, GONE, GONE, SAME),
    "failed": (GONE, GONE, SAME, SAME),
    "absent": (GONE, SAME, SAME, SAME),
}
WITH_MIRRORING = TABLE | {"failed": (FAILED, FAILED, SAME, SAME)}
WITHOUT_WITHDRAWAL = TABLE | {"running": (GONE, SAME, SAME, SAME), "failed": (GONE, SAME, SAME, SAME)}


@pytest.mark.parametrize(
    ("table", "mirror", "withdraw"),
    [(TABLE, False, True), (WITH_MIRRORING, True, True), (WITHOUT_WITHDRAWAL, False, False)],
    ids=["default", "mirror_failures", "withdraw=False"],
)
def test_the_state_table(source, target, table, mirror, withdraw):
    cells = dict(enumerate(((row, column) for row in table for column in COLUMNS), 1))
    for number, (_, column) in cells.items():
        if column == "foreign":
            target.trigger("a", day(number))
        elif column != "none":
            source.add_run(day(number), "success" if column == "green" else "failed")
    collect(follow(mirror_failures=True))
    before = target.runs()
    source.sql("DELETE FROM dag_run WHERE dag_id = 'orders'")
    for number, (row, _) in cells.items():
        if row != "absent":
            source.add_run(day(number), row)

    collect(follow(mirror_failures=mirror), withdraw=withdraw)

    after = target.runs()

    def outcome(date):
        if date not in after:
            return GONE
        return SAME if after[date] == before.get(date) else {"queued": GREEN, "failed": FAILED}[after[date]["state"]]

    found = {cell: outcome(day(number)) for number, cell in cells.items()}
    assert found == {(row, column): table[row][COLUMNS.index(column)] for row, column in cells.values()}


@pytest.mark.parametrize("revoke", ["clear", "fail"])
def test_an_old_success_revoked_today_is_withdrawn_and_returns(source, target, caplog, revoke):
    run_id = source.add_run(day(1), ended=ago(days=20))
    collect(start=ago(days=30))
    source.clear(run_id) if revoke == "clear" else source.mark(run_id, "failed")

    assert collect()["withdrawn"] == 1
    assert target.states() == {}
    assert f"a: withdraw 2026-03-01T00:00:00+00:00: source run {run_id!r}" in caplog.text

    source.mark(run_id, "success")
    assert collect()["created"] == 1


@pytest.mark.parametrize("task", [None, "load"])
def test_a_partition_stays_released_while_any_of_its_runs_succeeded(source, target, task):
    manual = source.add_run(day(4.5), interval=(day(1), day(2)), kind="manual", ended=ago(days=9))
    scheduled = source.add_run(day(1), ended=ago(days=8))
    collect(follow(task=task), start=ago(days=10))

    source.clear(scheduled)
    assert collect(follow(task=task))["withdrawn"] == 0
    source.clear(manual)
    assert collect(follow(task=task))["withdrawn"] == 1


def test_the_partition_is_reread_before_its_proxy_is_deleted(source, target, wiretap):
    run_id = source.add_run(day(1))
    collect()
    source.clear(run_id)

    def finish_upstream_meanwhile(method, path, body):
        if path.endswith("/list"):
            source.mark(run_id, "success")

    wiretap("target", target).fault_for = finish_upstream_meanwhile
    assert collect()["withdrawn"] == 0
    assert set(target.states()) == {1}


def test_a_second_source_never_deletes_the_first_ones_runs(source, target, connect):
    connect("other", source.token_connection())
    run_id = source.add_run(day(1))
    collect()
    source.mark(run_id, "failed")

    assert collect(conn_id="other")["withdrawn"] == 0
    assert collect()["withdrawn"] == 1


def test_someone_elses_failed_run_is_kept_and_named(source, target):
    source.add_run(day(1))
    source.add_run(day(2))
    target.mark(target.trigger("a", day(1), dag_run_id="by_hand"), "failed", dag="a")

    with pytest.raises(CollectionError, match="the failed run 'by_hand'"):
        collect()

    assert target.states() == {1: "failed", 2: "queued"}


def test_a_running_proxy_is_waited_for_and_then_reported(source, target, monkeypatch):
    run_id = source.add_run(day(1))
    collect()
    source.clear(run_id)
    set_state = partial(target.sql, "UPDATE dag_run SET state = ? WHERE dag_id = 'a'")
    set_state("running")

    monkeypatch.setattr(collection, "sleep", lambda seconds: None)
    with pytest.raises(CollectionError, match=r"could not withdraw .* running"):
        collect()
    monkeypatch.setattr(collection, "sleep", lambda seconds: set_state("success"))
    assert collect()["withdrawn"] == 1


def test_a_mirrored_failure_has_a_failed_task_and_says_what_it_is(source, target):
    source.add_run(day(1), "failed")

    assert collect(follow(mirror_failures=True))["mirrored"] == 1

    run = target.runs()[day(1)]
    assert (run["state"], run["conf"]["mirrored_failure"]) == ("failed", True)
    assert target.task_states(run) == {"done": "failed"}


@pytest.mark.parametrize("dies_at", [b"new_state", b'"state":"failed"'])
@pytest.mark.parametrize(("upstream", "expected"), [("failed", "failed"), ("success", "queued")])
def test_a_mirror_cut_short_is_finished_or_replaced(source, target, wiretap, no_backoff, dies_at, upstream, expected):
    run_id = source.add_run(day(1), "failed")
    tap = wiretap("target", target)
    tap.fault_for = lambda method, path, body: "500" if method == "PATCH" and dies_at in body else None
    with pytest.raises(CollectionError, match="could not mirror"):
        collect(follow(mirror_failures=True))
    assert target.runs()[day(1)]["run_after"].startswith("2038-01-01")

    tap.fault_for = lambda *request: None
    source.mark(run_id, upstream)
    collect(follow(mirror_failures=True))

    run = target.runs()[day(1)]
    assert (run["state"], run["conf"]["mirrored_failure"]) == (expected, upstream == "failed")


def test_a_mirrored_failure_released_by_hand_is_left_alone(source, target):
    run_id = source.add_run(day(1), "failed")
    collect(follow(mirror_failures=True))
    target.mark(target.runs()[day(1)]["dag_run_id"], "success", dag="a", task="done")
    released = target.runs()

    for change in (lambda: None, lambda: source.clear(run_id), lambda: source.mark(run_id, "success")):
        change()
        collect(follow(mirror_failures=True))
        assert target.runs() == released
    assert target.task_states(released[day(1)]) == {"done": "success"}
