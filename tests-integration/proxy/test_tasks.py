"""Subscriptions to one task, mapped or not."""

import pytest
from model.shorthand import ago, collect, day, follow


def test_each_task_of_a_dag_can_have_its_own_alias(source, target):
    source.add_run(day(1), "running", extract="success", load="running")
    source.add_run(day(2), "failed", extract="success", load="upstream_failed")
    source.add_run(day(3), "success", load="skipped")
    source.add_run(day(4), dag="payments")

    collect(follow(task="extract"), follow(alias="b", task="load"), follow("payments", "c", task="load"))

    assert [set(target.states(alias)) for alias in "abc"] == [{1, 2, 3}, set(), {4}]
    assert target.runs()[day(1)]["conf"]["event_metadata"]["task_id"] == "extract"


def test_a_mapped_task_succeeds_when_every_index_has(source, target):
    run_id = source.add_run(day(1), "running")
    subscription = follow(task="each")
    for index, state in enumerate(["success", "failed", "success"]):
        source.mark(run_id, state, task="each", index=index)
        assert collect(subscription)["created"] == 0

    source.mark(run_id, "success", task="each", index=1)
    counts = collect(subscription)
    assert (counts["observed"], counts["created"]) == (1, 1)

    source.mark(run_id, "failed", task="each", index=2)
    assert collect(subscription)["withdrawn"] == 1


def test_a_mapped_task_belongs_to_the_window_of_its_last_index(source, target):
    run_id = source.add_run(day(1), "running", each="failed", ended=ago(hours=5))
    source.sql("UPDATE task_instance SET state = 'success' WHERE task_id = 'each'")
    [first, *_] = source.sql("SELECT rowid AS number FROM task_instance WHERE task_id = 'each' AND run_id = ?", run_id)
    last_end = f"{ago(minutes=5):%Y-%m-%d %H:%M:%S.%f}"
    source.sql("UPDATE task_instance SET end_date = ? WHERE rowid = ?", last_end, first["number"])

    assert collect(follow(task="each"), start=ago(hours=6), end=ago(hours=4))["created"] == 0
    assert collect(follow(task="each"))["created"] == 1


@pytest.mark.parametrize("revoke", ["clear", "clear without requeueing the run", "fail"])
def test_an_old_task_revoked_today_is_withdrawn_and_returns(source, target, revoke):
    run_id = source.add_run(day(1), ended=ago(days=20))
    subscriptions = follow(task="load"), follow(alias="b", task="extract")
    collect(*subscriptions, start=ago(days=30))
    if revoke == "fail":
        source.mark(run_id, "failed", task="load")
    else:
        source.clear(run_id, task="load", requeue=revoke == "clear")

    collect(*subscriptions)
    assert (set(target.states("a")), set(target.states("b"))) == (set(), {1})

    source.mark(run_id, "success", task="load")
    assert collect(*subscriptions)["created"] == 1


def test_a_cleared_task_that_is_running_again_is_withdrawn(source, target):
    run_id = source.add_run(day(1), ended=ago(days=20))
    collect(follow(task="load"), start=ago(days=30))
    source.clear(run_id, task="load")
    source.sql("UPDATE task_instance SET state = 'running', end_date = NULL WHERE task_id = 'load'")

    assert collect(follow(task="load"))["withdrawn"] == 1


def test_a_failed_task_can_be_mirrored(source, target):
    source.add_run(day(1), "running", load="failed")

    collect(follow(task="load", mirror_failures=True))

    assert target.states() == {1: "failed"}
