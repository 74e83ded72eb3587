"""Histories in which a partition could be lost, or wrongly released, while every collection succeeds."""

import gc
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from model.scenes import TICK, finish, record, released, status, table_collector, tick
from model.shorthand import DAY, collector, day, follow, synthesize
from model.world import Collection, task_context

from dagrun_proxy.engine.write import writer
from dagrun_proxy.engine.write.editor import StalePlanError


@pytest.mark.parametrize("done", ["2026-10-25 02:30:00", "2026-10-25"], ids=["a repeated hour", "a bare date"])
def test_a_completion_time_that_reads_as_earlier_than_it_was(world, table, done):
    world.now, operator = datetime(2026, 10, 25, 1, 25, tzinfo=UTC), table_collector(timezone="Europe/Berlin")
    tick(world, operator)
    record(table, 1, done)
    assert (tick(world, operator), released(world)) == (None, [1])


def test_a_slow_collection_keeps_a_success_whose_failed_attempt_has_the_same_id(world, table):
    tick(world, table_collector())
    record(table, 1, world.now + TICK, "BAD")
    record(table, 1, world.now + 2 * TICK)
    world.now += 12 * TICK
    slow = Collection(table_collector(), task_context(world.now - TICK, world.now))
    before = world.requests
    while world.requests == before:
        slow.advance(1)
    world.now += TICK
    assert (slow.advance().error, released(world)) == (None, [1])


@pytest.mark.parametrize(
    ("minutes", "then", "at_once", "next_time"),
    [(3, "success", [1], [1]), (5, "success", [], [1]), (5, "failed", [], [])],
)
def test_a_stalled_write_is_tried_again_only_while_its_reading_is_recent(world, minutes, then, at_once, next_time):
    run, operator = finish(world, day(1), "success"), collector(resync_days=0)

    def stall(request):
        world.on_write = lambda request: None
        world.now += timedelta(minutes=minutes)
        world.source.set_state(run, then)
        raise httpx.ReadTimeout("no answer")

    world.on_write = stall
    error = tick(world, operator)
    assert released(world) == at_once
    assert error is None if at_once else "given up, because the target has held up" in str(error)
    assert (tick(world, operator), released(world)) == (None, next_time)


def test_a_row_reopened_with_empty_text_is_withdrawn(world, table):
    for number in (1, 2):
        record(table, number, world.now)
    tick(world, table_collector())
    table.execute("UPDATE log SET done = '', state = 'RUNNING' WHERE rowid = 2")
    assert (tick(world, table_collector()), released(world)) == (None, [1])


def test_milliseconds_are_not_taken_for_seconds(world, table):
    record(table, 1, int(world.now.timestamp() * 1000))
    assert "column 'done' holds '1773964800000'" in str(tick(world, table_collector(format="%s")))


def test_seconds_that_begin_like_a_date_need_a_format_too(world, table):
    record(table, 1, 1770101500)
    assert "holds the number 1770101500; give it a 'format'" in str(tick(world, table_collector()))


def test_a_job_that_only_the_database_matches_is_named(world, table):
    record(table, 1, world.now, job="ORDERS")
    record(table, 2, world.now)
    assert "it spells a job 'ORDERS'" in str(tick(world, table_collector()))
    assert released(world) == [2]


def test_synthesis_leaves_a_failed_partition_whose_logical_date_is_far_away(world):
    operator = collector(follow(**synthesize()))
    finish(world, day(1), "success")
    tick(world, operator)
    finish(world, world.now, "failed", (day(2), day(3)))
    finish(world, day(3), "success")
    assert (tick(world, operator), released(world)) == (None, [1, 3])


def test_a_renamed_task_is_named_once_a_run_ends_without_it(world):
    names = ["orders", "refunds", "stock"]
    for name in names:
        world.source.add_dag(name, {"load": [-1]})
        world.target.add_dag(name, {"done": [-1]}, ["dagrun-proxy"])
        finish(world, day(1), "success", dag_id=name)
    world.source.set_state(world.source.create("orders", "never_started", day(2)), "failed")
    operator = collector(*(follow(name, name, "load") for name in names))
    assert tick(world, operator, 3) is None
    world.source.add_dag("orders", {"load_v2": [-1]})
    finish(world, day(3), "success")
    assert "'orders' on connection 'source' has no task 'load'" in str(tick(world, operator, 3))


def test_status_finds_a_failed_run_with_a_long_interval(world):
    finish(world, day(19) - 28 * DAY, "failed", (day(19) - 28 * DAY, day(19)))
    assert "upstream failed" in status(world, collector(follow(partition_by="data_interval_end")))


def test_status_gives_no_all_clear_when_the_source_is_down(world):
    finish(world, day(18), "success")
    tick(world, collector())
    for run in world.target.runs["a"].values():
        world.target.set_state(run, "success")
    assert "Every partition" in status(world, collector())
    world.outages["source"] = 99
    shown = status(world, collector())
    assert ("503" in shown, "Every partition" in shown, "no upstream run" in shown) == (True, False, False)


def test_steps_that_wait_for_a_fresh_reading_keep_no_exception_alive(world, monkeypatch):
    """A long load outlasts its reading, and a traceback for each step left would take gigabytes."""
    for number in range(1, 51):
        finish(world, day(-number), "success")
    alive = []

    def outlast_the_reading(request):
        world.now += TICK
        world.on_write = lambda request: None

    def count_exceptions(attempts, outcome_of=writer._outcome_of):
        gc.collect()
        alive.append(sum(type(each) is StalePlanError for each in gc.get_objects()))
        return outcome_of(attempts)

    world.on_write = outlast_the_reading
    monkeypatch.setattr(writer, "_outcome_of", count_exceptions)
    assert (tick(world, collector(resync_days=0)), len(released(world)), alive) == (None, 50, [0, 0])


def test_a_source_run_id_stays_text_in_the_note(world):
    run = world.source.create("orders", "[x](https://elsewhere.invalid)", day(1))
    world.source.set_state(run, "success")
    notes = []
    world.on_write = lambda request: notes.append(json.loads(request.content)["note"])
    tick(world, collector())
    assert notes[0].startswith(r"orders succeeded at the source: [\[x\](https://elsewhere.invalid)](http://source.")
