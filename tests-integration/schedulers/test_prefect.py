"""The `prefect` origin against a real Prefect server."""

import subprocess
from contextlib import closing

import pytest
from loopback import Relay
from model.shorthand import DAY, ago, day
from schedulers.reading import changes, follow, problems, states, watch
from schedulers.servers import JOBS, Prefect

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import ObservationWindow, PartitionRange
from dagrun_proxy.origins.prefect import PrefectOrigin
from dagrun_proxy.origins.server import ServerError
from dagrun_proxy.testing import check_origin
from quickstart.processes import wait_until

pytestmark = pytest.mark.full
SERVER = Prefect
NIGHTLY = [{"schedule": {"cron": "0 0 * * *", "timezone": "UTC"}}]
TAKES_A_DAY = {"type": "object", "properties": {"day": {"type": "string"}, "region": {"type": "string"}}}


@pytest.fixture
def origin(server, connect):
    connect("prefect", server.connection)
    with closing(PrefectOrigin("prefect")) as origin:
        yield origin


@pytest.fixture(scope="module")
def history(server):
    orders = server.deploy("orders/nightly", schedules=NIGHTLY)
    ticks = server.ticks(orders, day(1), day(8))
    outcomes = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED", "RUNNING", "COMPLETED", "COMPLETED"]
    for run_id, state in zip(ticks, outcomes, strict=False):
        server.mark(run_id, state)
    server.mark(ticks[7], "COMPLETED", name="Skipped")
    server.ticks(orders, ago(days=-1), ago(days=-3))

    ledger = server.deploy("ledger/close", parameter_openapi_schema=TAKES_A_DAY)
    return {
        "ticks": ticks,
        "manual": server.run(orders),
        "other deployment": server.run(server.deploy("orders/adhoc")),
        "other flow": server.run(server.deploy("refunds/nightly")),
        "eu": server.run(ledger, day="2026-03-01", region="eu"),
        "us": server.run(ledger, day="2026-03-02", region="us"),
        "no day": server.run(ledger, region="eu"),
    }


def test_it_keeps_the_contract(origin, history):
    subscriptions = [follow("orders/nightly"), follow("ledger", "b", date_parameter="day")]

    runs = check_origin(origin, subscriptions, ObservationWindow(ago(days=30), ago(seconds=0)))

    successes = [history["ticks"][index] for index in (0, 5, 6)]
    assert states(runs).keys() == {*successes, history["manual"], history["eu"], history["us"], history["no day"]}


def test_a_scheduled_run_has_its_tick_and_a_manual_one_has_no_date(origin, history, server):
    events = changes(origin, follow("orders/nightly"), follow("refunds/adhoc", "b"))

    assert {event.logical_date: event.state for event in events} == {
        **dict.fromkeys([day(1), day(6), day(7), None], "success"),
        **dict.fromkeys([day(2), day(3), day(4), day(8)], "failed"),
        day(5): "unfinished",
    }
    assert states(events).keys() == {*history["ticks"], history["manual"]}
    [manual] = [event for event in events if event.run_type == "manual"]
    assert ago(hours=1) < manual.run_after <= manual.observed_at
    assert manual.url == f"{server.root}/runs/flow-run/{history['manual']}"


def test_a_flow_has_the_runs_of_all_its_deployments(origin, history):
    found = states(changes(origin, "orders"))

    assert found.keys() == {*history["ticks"], history["manual"], history["other deployment"]}


def test_parameters_give_the_date_and_choose_the_runs(origin, history):
    eu = follow("ledger/close", date_parameter="day", timezone="Europe/Berlin", parameters={"region": "eu"})

    dates = {event.source_run_id: event.logical_date for event in changes(origin, eu)}

    assert dates == {history["eu"]: day(1) - DAY / 24, history["no day"]: None}


def test_runs_that_are_only_planned_are_not_reported(origin, history):
    [subscription] = parse_subscriptions([follow("orders/nightly")])

    assert list(origin.fetch_partitions([PartitionRange(subscription, ago(days=0), ago(days=-9))], 1000)) == []


def test_a_run_is_found_by_the_tick_that_it_is_aligned_to(origin, history):
    aligned = follow("orders/adhoc") | {"partition_by": "run_after", "align": {"cron": "0 0 * * *"}}
    [subscription] = parse_subscriptions([aligned])
    [event] = changes(origin, aligned)
    tick = subscription.partition_of(event)

    assert list(origin.fetch_partitions([PartitionRange(subscription, tick, tick)], 1000)) == [event]


def test_a_real_flow_counts_once_after_its_retry_and_so_does_its_subflow(origin, server):
    subprocess.run([server.programs / "python", JOBS / "prefect_flows.py"], env=server.env, check=True)

    events = changes(origin, *(follow(name, name, date_parameter="day") for name in ("parent", "child")))

    assert sorted((event.origin_job_id, event.logical_date, event.state, event.run_type) for event in events) == [
        ("child", day(1), "success", "operator_triggered"),
        ("parent", day(1), "success", "manual"),
    ]


def test_states_set_by_hand_are_noticed_though_the_end_time_stays(origin, server):
    deployment = server.deploy("marked/by-hand")
    started = [server.run(deployment, "RUNNING") for _ in range(52)]  # more than a page of events
    wanted = {server.mark(run_id, "FAILED"): "COMPLETED" for run_id in started[1:]}
    wanted[server.mark(started[0], "COMPLETED")] = "FAILED"
    since = ago(seconds=0)
    assert changes(origin, "marked", since=since) == []

    for run_id, state in wanted.items():
        server.mark(run_id, state)

    wait_until(lambda: len(changes(origin, "marked", since=since)) == len(wanted), "the events", timeout=60)
    events = changes(origin, "marked", since=since)
    assert states(events) == {key: "success" if state == "COMPLETED" else "failed" for key, state in wanted.items()}
    assert max(event.observed_at for event in events) < since


def test_a_run_that_is_retried_by_hand_keeps_its_partition(origin, server):
    [run_id] = server.ticks(server.deploy("retried/nightly", schedules=NIGHTLY), day(1), day(1))
    server.mark(run_id, "COMPLETED")
    server.mark(run_id, "SCHEDULED", name="AwaitingRetry")

    [event] = changes(origin, follow("retried/nightly"), since=ago(seconds=0))

    assert (event.logical_date, event.state) == (day(1), "unfinished")


@pytest.mark.parametrize("page_size", [2, 1000])
def test_more_runs_due_at_one_moment_than_a_page_holds(origin, server, page_size):
    flow = f"tied{page_size}"
    deployments = [server.deploy(f"{flow}/{number}", schedules=NIGHTLY) for number in range(12)]
    ids = [server.mark(run_id, "COMPLETED") for each in deployments for run_id in server.ticks(each, day(1), day(2))]
    [subscription] = parse_subscriptions([flow])

    found = origin.fetch_partitions([PartitionRange(subscription, day(1), day(2))], page_size)

    assert len(ids) == 24
    assert states(found) == dict.fromkeys(ids, "success")
    assert problems(origin, *(follow(f"{flow}/{number}", f"a{number}") for number in range(12))) == {}


def test_watching_costs_three_requests_when_idle(server, history, connect):
    subscriptions = [follow("ledger/close"), follow("refunds/nightly", "b"), follow("missing", "c")]
    with Relay(server.root) as relay, closing(PrefectOrigin("tapped")) as tapped:
        connect("tapped", server.connection | {"host": relay.url})
        since = ago(seconds=0)
        changes(tapped, *subscriptions, since=since)
        relay.requests.clear()

        assert changes(tapped, *subscriptions, since=since) == []

    assert [request.path for request in relay.requests] == [*["/api/flow_runs/paginate"] * 2, "/api/events/filter"]


def test_the_trigger_fires_when_a_run_completes(origin, server):
    deployment = server.deploy("watched/close")
    eu = follow("watched/close", date_parameter="day", timezone="Europe/Berlin", parameters={"region": "eu"})
    running = server.run(deployment, "RUNNING", day="2026-03-21", region="eu")

    def complete_both():
        server.run(deployment, day="2026-03-20", region="us")
        server.mark(running, "COMPLETED")

    assert watch("prefect", eu, seconds=120, meanwhile=complete_both) == "a changed at 2026-03-20T23:00:00+00:00"
    assert watch("prefect", eu, seconds=4) == "nothing is new"


def test_mistakes_are_named(origin, history):
    found = problems(
        origin,
        follow("ledger/close", "right", date_parameter="day"),
        follow("ordres/nightly", "flow"),
        follow("orders/nigthly", "deployment"),
        follow("ledger/close", "parameter", date_parameter="date"),
    )

    assert found == {
        "flow": "Prefect flow 'ordres' was not found on connection 'prefect'. Did you mean 'orders'?",
        "deployment": "Prefect deployment 'orders/nigthly' was not found on connection 'prefect'. "
        "Did you mean 'orders/nightly'?",
        "parameter": "'ledger/close' has no parameter 'date'; it has day, region.",
    }


def test_a_wrong_password_is_named(origin, server, connect):
    connect("prefect", server.connection | {"password": "not-the-password"})

    with pytest.raises(ServerError, match=r"connection 'prefect'.*401.*Login and Password"):
        changes(origin, "orders")


def test_paused_deployments_are_known(origin, server, history):
    server.deploy("resting/paused", schedules=NIGHTLY, paused=True)
    server.deploy("resting/inactive", schedules=[NIGHTLY[0] | {"active": False}])
    jobs = ["resting/paused", "resting/inactive", "resting", "orders/nightly", "orders/adhoc"]

    paused = origin.paused_jobs(parse_subscriptions([follow(job, f"a{number}") for number, job in enumerate(jobs)]))

    assert paused == {"resting/paused", "resting/inactive", "resting"}


def test_the_example_delivers(origin, history, sync_example):
    airflow = sync_example("prefect_dag.py")

    orders = airflow.states("prefect.orders")
    assert {number for number, state in orders.items() if state != "failed"} == {1, 6, 7}
    assert {number for number, state in orders.items() if state == "failed"} == {2, 3, 4, 8}
    assert set(airflow.states("prefect.ledger")) == {1, 2}
