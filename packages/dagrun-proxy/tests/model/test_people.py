"""People rerun, edit and rename things, and sources record late. The promise holds under default settings."""

import json
import os
from datetime import timedelta

import pytest
from model.scenes import TICK, complete_proxies, finish, proxy_at, record, released, run_task, table_collector, tick
from model.shorthand import DAY, collect, collector, day, follow, synthesize
from model.world import Collection, task_context

from dagrun_proxy.engine.target.proxies import START_DATE_LABEL
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.errors import CollectionError

HOUR = timedelta(hours=1)
MARKS = CollectorTask("relay", "collect").marks_key


def finished_ago(world, age, date, state="success", **more):
    world.now -= age
    run = finish(world, date, state, **more)
    world.now += age
    return run


def rename_connection(old, new):
    os.environ[f"AIRFLOW_CONN_{new.upper()}"] = os.environ[f"AIRFLOW_CONN_{old.upper()}"]


@pytest.mark.parametrize(("partition_by", "expected"), [("data_interval_start", 2), ("data_interval_end", 3)])
def test_a_rerun_that_was_given_the_interval_of_today_releases_its_own_date(world, partition_by, expected):
    finish(world, day(19), "failed")
    finish(world, day(2), "success", interval=(day(19), day(20)))

    assert tick(world, collector(follow(partition_by=partition_by))) is None

    assert released(world) == [expected]
    proxy = proxy_at(world, day(expected))
    assert (proxy.data_interval_start, proxy.data_interval_end) == (day(2), day(3))


def test_an_interval_of_zero_width_is_moved_to_the_logical_date(world):
    finish(world, day(5), "success", interval=(day(4), day(4)))
    assert (tick(world, collector()), released(world)) == (None, [5])


@pytest.mark.parametrize(("settings", "expected"), [({}, [1]), ({"resync_days": 0}, [])])
def test_a_late_commit_is_repaired_when_the_hour_turns(world, settings, expected):
    operator = collector(**settings)
    tick(world, operator, 6)
    finished_ago(world, 4 * TICK, day(1))
    tick(world, operator, 5)
    assert released(world) == []

    counts = run_task(world, operator).result

    assert (released(world), counts["resynced"], counts["created"]) == (expected, len(expected), 0)


def test_a_row_that_is_reopened_and_closed_with_its_old_time_comes_back(world, table):
    record(table, 1, world.now)
    tick(world, table_collector(), 4)
    table.execute("UPDATE log SET state = 'RUNNING'")
    assert (tick(world, table_collector()), released(world)) == (None, [])
    table.execute("UPDATE log SET state = 'OK'")
    assert (tick(world, table_collector(), 12), released(world)) == (None, [1])


def test_a_new_alias_gets_its_last_seven_days(world):
    world.target.add_dag("b", {"done": [-1]}, ["dagrun-proxy"])
    for number, age in [(1, 7 * DAY), (2, 6 * DAY), (3, DAY), (4, HOUR)]:
        finished_ago(world, age, day(number))
    tick(world, collector(follow(alias="b")))

    assert tick(world, collector(follow(alias="b"), follow())) is None
    assert released(world) == [2, 3, 4]


def test_a_renamed_collector_gets_what_finished_meanwhile_and_keeps_its_runs(world):
    revoked = finish(world, day(1), "success")
    tick(world, collector())
    world.source.mark(revoked, "failed")
    finish(world, day(2), "success")
    world.now += DAY

    assert (tick(world, collector(task_id="renamed")), released(world)) == (None, [2])


@pytest.mark.parametrize("context", ["plain", "backfill", "catching up"])
def test_only_an_up_to_date_scheduled_run_resyncs(world, context):
    finished_ago(world, 2 * DAY, day(1))
    finished_ago(world, HOUR + TICK, day(2))
    start, end = world.now - 2 * HOUR, world.now - HOUR
    given = task_context(start, end, "backfill" if context == "backfill" else "scheduled")
    if context == "plain":
        given = {"data_interval_start": start, "data_interval_end": end}

    assert Collection(collector(), given).advance().result["resynced"] == 0
    assert released(world) == [2]


def test_the_first_resync_synthesises_nothing(world):
    finished_ago(world, 3 * DAY, day(1))
    finished_ago(world, DAY, day(3))
    operator = collector(follow(**synthesize()))
    assert (tick(world, operator), released(world)) == (None, [1, 3])


def test_a_resync_passes_over_partitions_before_the_proxys_start_date(world, monkeypatch):
    described = world.target._dag_json
    description = {"description": f"Proxy.{START_DATE_LABEL}{day(2).isoformat()}"}
    monkeypatch.setattr(world.target, "_dag_json", lambda dag_id: described(dag_id) | description)
    for number in (1, 2):
        finished_ago(world, DAY, day(number))
    assert (tick(world, collector()), released(world)) == (None, [2])


def test_a_resync_that_meets_an_outage_is_repeated_by_the_next_collection(world):
    finished_ago(world, DAY, day(1))

    def go_down(request):
        world.outages["target"] = 99

    world.on_write = go_down
    world.lost_answers = 1
    assert "503" in str(tick(world, collector()))
    world.target.remove(proxy_at(world, day(1)))
    world.on_write, world.outages["target"] = lambda request: None, 0
    assert (tick(world, collector()), released(world)) == (None, [1])


def test_marks_reported_missing_after_a_long_pause_reach_back_to_the_last_success(world):
    tick(world, collector())
    last_success = world.now
    world.now += HOUR
    finish(world, day(1), "success")
    world.now += 30 * DAY
    world.failing_lookups = 2

    assert run_task(world, collector(), prev_start_date_success=last_success).error is None
    assert released(world) == [1]


def test_marks_in_the_first_format_are_followed(world):
    finished_ago(world, 20 * DAY, day(1))
    world.variables[MARKS] = json.dumps({"marks": [{"alias": "a", "mark": (world.now - 21 * DAY).isoformat()}]})
    assert (tick(world, collector()), released(world)) == (None, [1])


@pytest.fixture
def delivered(world):
    """Days 1 and 5 are delivered. Day 1 is a manual run, and a year-old run was delivered too."""
    world.source.add_dag("orders", {"load": [-1], "check": [-1]})
    finish(world, day(1), "success")
    finish(world, day(5), "success").run_type = "scheduled"
    purged = finish(world, day(9), "success")
    tick(world, collector())
    world.source.remove(purged)
    world.now += DAY
    assert released(world) == [1, 5, 9]


@pytest.mark.usefixtures("delivered")
@pytest.mark.parametrize(
    ("edit", "withdraw", "expected"),
    [
        ({"partition_by": "data_interval_end"}, True, [2, 6, 9]),
        ({"partition_by": "data_interval_end"}, False, [1, 2, 5, 6, 9]),
        ({"run_types": "scheduled"}, True, [5, 9]),
        ({"run_types": "scheduled"}, False, [1, 5, 9]),
        ({"task": "check"}, True, [1, 9]),
    ],
)
def test_edited_settings_decide_wherever_the_source_has_a_run(world, edit, withdraw, expected):
    check = next(task for task in world.source.runs["orders"][str(day(5))].tasks if task.task_id == "check")
    check.state = "failed"
    operator = collector(follow(**edit), withdraw=withdraw)

    assert (tick(world, operator), released(world)) == (None, expected)
    writes = world.writes
    assert (tick(world, operator, 13), world.writes) == (None, writes)


@pytest.mark.usefixtures("delivered")
def test_an_alias_pointed_at_another_job_follows_that_job_and_keeps_other_history(world):
    world.source.add_dag("payments", {"load": [-1]})
    finished_ago(world, DAY, day(1), "failed", dag_id="payments")
    finished_ago(world, DAY, day(2), dag_id="payments")
    assert (tick(world, collector(follow("payments"))), released(world)) == (None, [2, 5, 9])


def test_a_renamed_connection_still_withdraws(world):
    run = finish(world, day(1), "success")
    tick(world, collector())
    rename_connection("source", "renamed")
    world.source.mark(run, "failed")
    assert (tick(world, collector(conn_id="renamed")), released(world)) == (None, [])


def test_collectors_on_different_connections_leave_each_others_runs_alone(world):
    run = finish(world, day(1), "success")
    tick(world, collector())
    rename_connection("source", "other")
    world.source.mark(run, "failed")
    assert (tick(world, collector(conn_id="other", task_id="other")), released(world)) == (None, [1])


def test_a_success_that_is_repeated_between_collections_keeps_its_first_conf(world):
    run = finish(world, day(1), "success")
    tick(world, collector())
    first = proxy_at(world, day(1))
    world.source.clear(run)
    world.source.mark(run, "success")
    assert (tick(world, collector()), proxy_at(world, day(1))) == (None, first)


def test_a_skipped_task_is_repaired_however_old_its_partition(world):
    finish(world, day(1), "success")
    tick(world, collector())
    world.now += 30 * DAY
    tick(world, collector())
    world.target.mark(proxy_at(world, day(1)), "success")

    assert run_task(world, collector()).result["repaired"] == 1
    complete_proxies(world)
    assert proxy_at(world, day(1)).tasks[0].state == "success"


def test_a_cleared_mirror_is_failed_again_however_old_its_partition(world):
    operator = collector(follow(mirror_failures=True))
    finish(world, day(1), "failed")
    tick(world, operator)
    world.now += 30 * DAY
    tick(world, operator)
    mirror = proxy_at(world, day(1))
    world.target.clear(mirror)

    assert tick(world, operator) is None
    assert (mirror.state, mirror.tasks[0].state, mirror.run_after.isoformat()[:10]) == (
        "failed",
        "failed",
        "2038-01-01",
    )


def test_an_alias_is_refused_while_airflow_warns_of_a_duplicate(world):
    finish(world, day(1), "success")
    world.target.warnings.append({"dag_id": "a", "warning_type": "duplicate dag id"})
    assert "two files define this DAG" in str(tick(world, collector()))
    assert released(world) == []
    world.target.warnings.clear()
    assert (tick(world, collector()), released(world)) == (None, [1])


def test_an_alias_is_refused_for_an_hour_after_it_was_seen_without_our_tag(world):
    finish(world, day(1), "success")
    world.target.add_dag("a", {"work": [-1]})
    assert "lacks the tag" in str(tick(world, collector()))
    world.target.add_dag("a", {"done": [-1]}, ["dagrun-proxy"])
    assert "within the last hour this DAG lacked the tag" in str(tick(world, collector(), 11))
    assert released(world) == []
    assert (tick(world, collector()), released(world)) == (None, [1])


def test_a_proxy_that_became_a_real_dag_since_its_last_check_is_not_run(world):
    tick(world, collector())
    world.target.add_dag("a", {"work": [-1]})
    finish(world, day(1), "success")
    assert "lacks the tag" in str(tick(world, collector()))
    assert released(world) == []


def test_a_misspelt_job_is_an_error_at_the_first_collection_and_at_each_one_after(world):
    errors = [str(tick(world, collector(follow("ordrs")))) for _ in range(3)]
    assert ["'ordrs' was not found" in error for error in errors] == [True] * 3


def test_a_job_that_became_unreadable_between_checks_loses_nothing_however_long_that_lasts(world):
    tick(world, collector())
    finish(world, day(1), "success")
    hidden = world.source.dags.pop("orders"), world.source.runs.pop("orders")
    assert tick(world, collector(), 6) is None
    assert "was not found" in str(tick(world, collector(), 6))
    world.now += 30 * DAY
    world.source.dags["orders"], world.source.runs["orders"] = hidden
    assert (tick(world, collector()), released(world)) == (None, [1])


@pytest.mark.parametrize("subscriptions", [3, 300])
def test_an_idle_collection_takes_the_same_few_requests_for_any_number_of_subscriptions(world, subscriptions):
    names = [f"job_{number}" for number in range(subscriptions)]
    for name in names:
        world.source.add_dag(name, {"load": [-1]})
        world.target.add_dag(name, {"done": [-1]}, ["dagrun-proxy"])
    operator = collector(*(follow(name, name) for name in names))
    tick(world, operator)
    before = world.requests
    assert (tick(world, operator), world.requests - before) == (None, 6)


ALIGNED = follow(partition_by="run_after", align={"cron": "0 0 * * *"})


def launch(world, state, hour):
    """Add a run without a date, as an asset starts it, on the 20th."""
    world.now = day(20) + hour * HOUR
    run = world.source.create("orders", f"run_{hour}", None)
    world.source.set_state(run, state)
    return run


def test_the_newest_run_of_an_aligned_partition_decides(world):
    operator = collector(ALIGNED)
    first = launch(world, "success", 1)
    assert (tick(world, operator), released(world)) == (None, [20])
    assert proxy_at(world, day(20)).conf["source_run_id"] == "run_1"

    second = launch(world, "running", 2)
    assert (tick(world, operator), released(world)) == (None, [])
    world.source.set_state(second, "failed")
    tick(world, operator, 3)
    world.source.clear(first)
    world.source.mark(first, "success")
    assert (tick(world, operator), released(world)) == (None, [])

    launch(world, "success", 3)
    assert (tick(world, operator), released(world)) == (None, [20])


def test_without_alignment_run_after_itself_is_the_partition(world):
    launch(world, "success", 1)
    collect(follow(partition_by="run_after"), start=world.now, end=world.now + HOUR)
    assert [run.logical_date for run in world.target.runs["a"].values()] == [day(20) + HOUR]


def test_only_successes_after_the_asset_was_first_seen_are_announced(world):
    finished_ago(world, DAY, day(1))
    finish(world, day(2), "success")
    marked_later = finish(world, day(3), "failed")
    operator = collector(follow(asset="orders"))
    tick(world, operator)
    finish(world, day(4), "success")
    tick(world, operator, 3)
    world.source.mark(marked_later, "success")
    tick(world, operator)

    announced = {run.logical_date.day: run.conf["announce"] for run in world.target.runs["a"].values()}
    assert announced == {1: False, 2: False, 3: True, 4: True}


def announced_days(world):
    return sorted(run.logical_date.day for run in world.target.runs["a"].values() if run.conf["announce"])


def test_a_success_marked_by_hand_just_after_the_asset_appeared_is_announced(world):
    marked_later = finished_ago(world, DAY, day(1), "failed")
    operator = collector(follow(asset="orders"))
    tick(world, operator)
    world.source.mark(marked_later, "success")
    assert (tick(world, operator), announced_days(world)) == (None, [1])


@pytest.fixture
def announced(world):
    """Day 1 was announced a day ago."""
    operator = collector(follow(asset="orders"))
    tick(world, operator)
    finish(world, day(1), "success")
    tick(world, operator)
    complete_proxies(world)
    world.now += DAY
    tick(world, operator)
    assert announced_days(world) == [1]


@pytest.mark.usefixtures("announced")
def test_a_load_of_history_announces_only_what_the_collector_has_yet_to_read(world):
    world.target.remove(proxy_at(world, day(1)))
    finish(world, day(2), "success")
    backfill = task_context(world.now - 9 * DAY, world.now + TICK, "backfill")
    Collection(collector(follow(asset="orders")), backfill).advance()
    assert (released(world), announced_days(world)) == ([1, 2], [2])


@pytest.mark.usefixtures("announced")
def test_an_edit_announces_no_old_success_again(world):
    tick(world, collector(follow(asset="orders", partition_by="data_interval_end")))
    assert (released(world), announced_days(world)) == ([2], [])


@pytest.mark.usefixtures("announced")
def test_a_renamed_collector_announces_what_succeeded_meanwhile(world):
    finish(world, day(2), "success")
    world.now += HOUR
    tick(world, collector(follow(asset="orders"), task_id="renamed"))
    assert announced_days(world) == [1, 2]


def test_an_edited_alignment_withdraws_the_old_tick(world):
    launch(world, "success", 5)
    tick(world, collector(ALIGNED))
    world.now += DAY
    assert tick(world, collector(ALIGNED | {"align": {"cron": "@hourly"}})) is None
    assert [run.logical_date for run in world.target.runs["a"].values()] == [day(20) + 5 * HOUR]


def test_a_rerun_on_an_uneven_schedule_gets_the_end_of_its_own_interval(world):
    weekdays = {"timetable_summary": "0 0 * * 1-5", "timezone": "UTC"}
    world.source._routes.insert(0, ("GET", "/dags/orders/details", lambda query: weekdays))
    finish(world, day(5), "failed")
    finish(world, day(3), "success", interval=(day(13), day(16)))  # a Tuesday, rerun on a Monday
    assert (tick(world, collector(follow(partition_by="data_interval_end"))), released(world)) == (None, [4])


def test_another_collectors_cleared_mirror_is_named_and_not_taken_for_a_release(world):
    run = finish(world, day(1), "failed")
    tick(world, collector(follow(mirror_failures=True)))
    world.target.clear(proxy_at(world, day(1)))
    world.source.mark(run, "success")
    rename_connection("source", "other")
    with pytest.raises(CollectionError, match="Delete that run"):
        collect(conn_id="other", start=world.now - HOUR, end=world.now + HOUR)


def test_a_synthetic_release_yields_to_a_failed_run_of_a_type_that_does_not_count(world):
    operator = collector(follow(run_types="scheduled", **synthesize()))
    for number in (1, 3):
        finish(world, day(number), "success").run_type = "scheduled"
    assert (tick(world, operator), released(world)) == (None, [1, 2, 3])
    finish(world, day(2), "failed")
    assert (tick(world, operator, 14), released(world)) == (None, [1, 3])


def test_a_dag_that_a_resync_saw_without_our_tag_is_refused_afterwards(world):
    finished_ago(world, DAY, day(1))
    listed = world.target._dag_json
    tags = iter([["dagrun-proxy"], []])
    world.target._dag_json = lambda dag_id: (
        listed(dag_id) | {"tags": [{"name": tag} for tag in next(tags, ["dagrun-proxy"])]}
    )
    assert "lacks the tag" in str(tick(world, collector()))
    assert "within the last hour" in str(tick(world, collector()))
    assert released(world) == []
