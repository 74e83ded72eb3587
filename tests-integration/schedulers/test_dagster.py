"""The `dagster` origin against a real Dagster, whose runs really execute."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
from loopback import Relay
from model.shorthand import ago, day
from schedulers.reading import changes, follow, problems, states, watch
from schedulers.servers import Dagster

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import ObservationWindow, PartitionRange
from dagrun_proxy.origins.dagster import DagsterOrigin
from dagrun_proxy.testing import check_origin

pytestmark = pytest.mark.full
SERVER = Dagster
CHECK = [{"assetKey": {"path": ["loaded"]}, "name": "has_rows"}]


@pytest.fixture
def origin(server, connect):
    connect("dagster", server.connection)
    with closing(DagsterOrigin("dagster")) as origin:
        yield origin


@pytest.fixture(scope="module")
def history(server):
    regions = [f"2026-03-0{number}|{region}" for number in (1, 2, 3) for region in ("us", "eu")]
    hours = ["2026-10-25-01:00", "2026-10-25-02:00", "2026-10-25-02:00+0100", "2026-10-25-03:00"]
    backfills = {
        "range": server.backfill("orders", ["2026-03-03", "2026-03-04", "2026-03-05"]),
        "hours": server.backfill("hourly", hours),
    }
    ends = {"dagster/asset_partition_range_start": regions[0], "dagster/asset_partition_range_end": regions[-1]}
    runs = {
        "success": server.launch("orders", "2026-03-01"),
        "failure": server.launch("orders", "2026-03-02", tags={"fail": "loaded"}),
        "regions": server.launch("sales", tags=ends),
        "asia": server.launch("sales", "2026-03-04|asia"),
        "cleanup": server.launch("cleanup"),
    }
    for name, backfill_id in backfills.items():
        runs[name] = server.finished(tags=[{"key": "dagster/backfill", "value": backfill_id}])
    return runs


def dated(events):
    return {event.logical_date: event.state for event in events}


def of_day(origin, number):
    [subscription] = parse_subscriptions(["orders"])
    return states(origin.fetch_partitions([PartitionRange(subscription, day(number), day(number))], 1000))


def test_it_keeps_the_contract(origin, history):
    subscriptions = [follow("orders"), follow("sales", "eu", key_format="%Y-%m-%d|eu"), follow("cleanup", "c")]

    runs = check_origin(origin, subscriptions, ObservationWindow(ago(hours=1), ago(seconds=0)))

    assert {history[name] for name in ("success", "range", "regions", "cleanup")} <= states(runs).keys()


def test_a_run_has_its_partition_state_and_page(origin, history, server):
    events = {event.source_run_id: event for event in changes(origin, "orders")}

    success, failure = events[history["success"]], events[history["failure"]]
    assert (success.logical_date, success.state, success.run_type) == (day(1), "success", "manual")
    assert (failure.logical_date, failure.state) == (day(2), "failed")
    assert success.metadata == {"partition_key": "2026-03-01", "location": server.location}
    assert success.url == f"{server.url}/runs/{history['success']}"
    assert success.run_after < success.observed_at


def test_a_backfill_in_one_run_counts_for_each_of_its_partitions(origin, history):
    events = [event for event in changes(origin, "orders") if event.source_run_id == history["range"]]

    assert dated(events) == {day(3): "success", day(4): "success", day(5): "success"}
    assert {event.run_type for event in events} == {"backfill"}
    assert of_day(origin, 4) == {history["range"]: "success"}


@pytest.mark.parametrize(("region", "days"), [("eu", [1, 2, 3]), ("asia", [4])])
def test_a_region_has_only_its_own_partitions(origin, history, region, days):
    events = changes(origin, follow("sales", key_format=f"%Y-%m-%d|{region}"))

    assert sorted(event.logical_date for event in events) == [day(number) for number in days]


def test_the_hour_that_daylight_saving_repeats_is_two_partitions(origin, history):
    events = changes(origin, follow("hourly", timezone="Europe/Berlin"))

    hours = [(24, 23), (25, 0), (25, 1), (25, 2)]
    assert sorted(dated(events)) == [datetime(2026, 10, date, hour, tzinfo=UTC) for date, hour in hours]


def test_a_part_of_an_asset_job_does_not_count(origin, server):
    server.launch("orders", "2026-03-10", assets=["extracted"])
    server.launch("orders", "2026-03-10", assets=[], checks=CHECK)
    failed = server.launch("orders", "2026-03-10", tags={"fail": "loaded"})
    server.launch("orders", "2026-03-10", steps=["extracted"], parent=failed)
    assert of_day(origin, 10) == {failed: "failed"}

    everything = server.launch("orders", "2026-03-10", assets=["extracted", "loaded"], checks=CHECK)

    assert of_day(origin, 10) == {failed: "failed", everything: "success"}


def test_a_part_of_an_op_job_does_not_count(origin, server, history):
    part = server.launch("cleanup", ops=["sweep"])

    found = states(changes(origin, "cleanup"))

    assert found[history["cleanup"]] == "success"
    assert part not in found


@pytest.mark.parametrize(("strategy", "number"), [("FROM_FAILURE", 11), ("FROM_ASSET_FAILURE", 12)])
def test_a_reexecution_from_failure_completes_the_job(origin, server, strategy, number):
    failed = server.launch("orders", f"2026-03-{number}", tags={"fail": "loaded"})
    again = server.reexecute(failed, strategy)

    assert of_day(origin, number) == {failed: "failed", again: "success"}
    launched = {event.source_run_id: event.run_after for event in changes(origin, "orders")}
    assert launched[again] == launched[failed]


def test_a_reexecution_of_a_part_is_still_a_part(origin, server):
    failed = server.launch("orders", "2026-03-13", assets=["extracted"], tags={"fail": "extracted"})
    server.reexecute(failed, "FROM_FAILURE")

    assert of_day(origin, 13) == {}


def test_an_automatic_retry_completes_the_job(origin, server):
    failed = server.launch("orders", "2026-03-14", tags={"fail": "loaded", "dagster/max_retries": "1"})
    retry = server.finished(tags=[{"key": "dagster/parent_run_id", "value": failed}])

    assert of_day(origin, 14) == {failed: "failed", retry: "success"}


def test_a_scheduled_run_without_a_partition_has_only_its_launch_time(origin, server):
    run_id = server.finished(pipelineName="heartbeat")

    [event] = [event for event in changes(origin, "heartbeat") if event.source_run_id == run_id]

    assert (event.logical_date, event.state, event.run_type) == (None, "success", "scheduled")
    assert ago(hours=1) < event.run_after < event.observed_at


def test_deleting_the_last_run_of_a_page_loses_no_other(origin, server, history, connect):
    before = states(changes(origin, "orders"))
    server.launch("orders", "2026-03-15")
    doomed = [server.launch("orders", "2026-03-16")]

    def delete_the_cursor(method, path, body):
        if doomed and doomed[0].encode() in body:
            server.delete(doomed.pop())

    with Relay(server.root, fault_for=delete_the_cursor) as relay, closing(DagsterOrigin("tapped")) as tapped:
        connect("tapped", {"conn_type": "http", "host": f"{relay.url}/prod/graphql"})
        after = states(changes(tapped, "orders", page_size=1))

    assert doomed == []
    assert before.items() < after.items()


def test_watching_costs_one_request_when_idle_and_two_for_runs_already_seen(server, history, connect):
    with Relay(server.root) as relay, closing(DagsterOrigin("tapped")) as tapped:
        connect("tapped", {"conn_type": "http", "host": f"{relay.url}/prod"})
        assert changes(tapped, "orders", since=ago(seconds=-5)) == []
        assert len(relay.requests) == 1

        first = changes(tapped, "orders", "cleanup")
        relay.requests.clear()
        assert changes(tapped, "orders", "cleanup") == first
        assert len(relay.requests) == 2


def test_the_trigger_fires_for_a_new_run_of_its_own_region_only(origin, server):
    eu = follow("sales", key_format="%Y-%m-%d|eu", timezone="Europe/Berlin")

    def launch_both():
        server.launch("sales", "2026-03-20|us")
        server.launch("sales", "2026-03-21|eu")

    assert watch("dagster", eu, seconds=240, meanwhile=launch_both) == "a changed at 2026-03-20T23:00:00+00:00"
    assert watch("dagster", eu, seconds=4) == "nothing is new"
    for event in changes(origin, *(follow("sales", each, key_format=f"%Y-%m-%d|{each}") for each in ("eu", "us"))):
        if event.logical_date >= day(20):
            server.delete(event.source_run_id)


def test_mistakes_are_named(origin, server):
    found = problems(
        origin,
        follow("orders", "right", location=server.location),
        follow("ordres", "job"),
        follow("orders", "location", location="elsewhere"),
        follow("sales", "region", key_format="%Y-%m-%d|EU"),
        follow("hourly", "zone", key_format="%Y-%m-%d-%H:%M"),
    )

    assert found.keys() == {"job", "location", "region", "zone"}
    assert "Did you mean 'orders'?" in found["job"]
    assert "'orders@elsewhere' was not found" in found["location"]
    assert "fits no partition key" in found["region"]
    assert "origin_options.timezone" in found["zone"]


def test_a_job_whose_schedule_is_stopped_is_paused(origin):
    assert origin.paused_jobs(parse_subscriptions(["orders", "heartbeat", "cleanup"])) == {"orders"}


def test_the_example_delivers(origin, history, sync_example):
    airflow = sync_example("dagster_dag.py")

    orders = airflow.states("dagster.orders")
    assert {number for number in range(1, 7) if number in orders and orders[number] != "failed"} == {1, 3, 4, 5}
    assert orders[2] == "failed"
    assert set(airflow.states("dagster.sales_eu")) == {1, 2, 3}
    [launched] = [run.run_after for run in changes(origin, "cleanup") if run.source_run_id == history["cleanup"]]
    assert list(airflow.runs("dagster.cleanup")) == [launched.replace(hour=0, minute=0, second=0, microsecond=0)]
