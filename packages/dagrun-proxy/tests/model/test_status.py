"""`status` tells apart the reasons for a wait, and exits 1 whenever a person is needed."""

import json
from datetime import UTC, datetime

import pytest
from model.scenes import complete_proxies, finish, proxy_at, run_status, table_collector, tick
from model.shorthand import DAY, collector, day


def verdict(world, since=7 * DAY):
    """Return the exit status without and with `--strict`, and each partition's status."""
    plain, output = run_status(world, collector(), since, as_json=True)
    strict, _ = run_status(world, collector(), since, strict=True)
    [found] = json.loads(output)["collectors"]
    return plain, strict, [cell["status"] for cell in found["partitions"]]


@pytest.fixture
def pause(world, monkeypatch):
    def pause(server, paused_id):
        described = server._dag_json
        monkeypatch.setattr(server, "_dag_json", lambda dag_id: described(dag_id) | {"is_paused": dag_id == paused_id})

    return pause


def test_released_running_and_just_finished_partitions_need_nobody(world):
    finish(world, day(17), "success")
    tick(world, collector())
    complete_proxies(world)
    finish(world, day(18), "success")
    finish(world, day(19), "running")
    assert verdict(world) == (0, 0, ["released", "pending", "running"])


def test_a_failed_upstream_is_a_warning(world):
    finish(world, day(19), "failed")
    assert verdict(world) == (0, 1, ["failed"])


def test_a_success_older_than_the_mark_and_the_resync_is_not_on_its_way(world):
    finish(world, day(20), "success")
    world.now += 5 * DAY
    finish(world, day(25), "success")
    world.now += 5 * DAY
    assert verdict(world, since=30 * DAY) == (1, 1, ["unreachable", "pending"])
    assert "run `dagrun-proxy sync`" in run_status(world, collector(), 30 * DAY)[1]


def test_the_same_success_is_on_its_way_while_the_mark_is_before_it(world):
    tick(world, collector())
    finish(world, day(20), "success")
    world.now += 10 * DAY
    assert verdict(world, since=30 * DAY) == (0, 0, ["pending"])


def test_a_paused_upstream_is_a_warning_until_a_run_waits_in_it(world, pause):
    pause(world.source, "orders")
    assert verdict(world) == (0, 1, [])
    finish(world, day(19), "queued")
    assert verdict(world) == (1, 1, ["paused"])


def test_a_paused_collector_puts_nothing_on_its_way(world, pause):
    world.target.add_dag("relay", {"collect": [-1]})
    pause(world.target, "relay")
    finish(world, day(19), "success")
    assert verdict(world) == (1, 1, ["stuck"])


def test_runs_without_a_date_need_a_person_if_there_are_no_others(world):
    world.source.set_state(world.source.create("orders", "by_asset", None), "success")
    assert verdict(world) == (1, 1, [])
    assert "partition_by='run_after'" in run_status(world, collector())[1]
    finish(world, day(19), "success")
    assert verdict(world) == (0, 1, ["pending"])


def test_a_write_that_the_target_keeps_refusing_is_not_on_its_way(world):
    finish(world, day(19), "success")
    routes = world.target._routes
    routes[:] = [route for route in routes if route[:2] != ("POST", "/dags/([^/]+)/dagRuns")]
    assert "could not create" in str(tick(world, collector()))
    assert verdict(world) == (1, 1, ["stuck"])
    assert "could not create" in run_status(world, collector())[1]


def test_a_collector_that_has_stopped_puts_nothing_on_its_way(world):
    tick(world, collector())
    due = world.now
    world.now += 3 * DAY
    finish(world, day(22), "success")
    exit_status, shown = run_status(world, collector(), next_due=due)
    assert (exit_status, "no collection has finished since one was due at Mar 20" in shown) == (1, True)


def test_a_proxy_run_that_failed_by_itself_is_a_warning(world):
    finish(world, day(19), "success")
    tick(world, collector())
    world.target.mark(proxy_at(world, day(19)), "failed")
    assert verdict(world) == (0, 1, ["stuck"])


def test_a_disputed_hour_needs_a_person(world, table):
    world.now = datetime(2026, 10, 25, 3, tzinfo=UTC)
    for state in ("OK", "BAD"):
        table.execute("INSERT INTO log VALUES ('orders', '2026-10-25 02:00', ?, ?)", (world.now.isoformat(), state))
    operator = table_collector(date_zone="Europe/Berlin")
    exit_status, shown = run_status(world, operator)
    assert (exit_status, "release it by hand" in shown) == (1, True)
