"""The `prefect` origin, in cases that a real server does not produce on demand."""

import json
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from model.shorthand import ago, day

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Problem
from dagrun_proxy.origins.prefect import PrefectOrigin
from dagrun_proxy.origins.server import ServerError

NIGHTLY = {"origin_job_id": "orders/nightly", "alias": "nightly"}
BY_DAY = {"origin_job_id": "orders/nightly", "alias": "by_day", "origin_options": {"date_parameter": "day"}}


def flow_run(**fields):
    run = {"id": "r", "name": "calm-otter", "flow_id": "f", "deployment_id": "d", "parameters": {}}
    run |= {"state_type": "COMPLETED", "state_name": "Completed", "auto_scheduled": True}
    run["state"] = {"timestamp": day(2).isoformat()}
    return run | {"expected_start_time": day(1).isoformat(), "end_time": ago(minutes=1).isoformat()} | fields


@pytest.fixture
def changes(connect, respx_mock):
    """Ask for the changes of a server that answers every search with these runs."""
    connect("source", host="prefect.test")
    respx_mock.post(path="/api/flows/filter").respond(json=[{"id": "f", "name": "orders"}])
    respx_mock.post(path="/api/deployments/filter").respond(json=[{"id": "d", "name": "nightly"}])
    respx_mock.post(path="/api/events/filter", name="events").respond(json={"events": [], "next_page": None})

    def changes(runs, *subscriptions, since=None):
        page = {"results": runs, "count": len(runs), "limit": 200}
        respx_mock.post(path="/api/flow_runs/paginate").respond(json=page)
        window = ObservationWindow(since or ago(hours=1), None)
        return list(origin.fetch_changes(FetchRunsRequest(parse_subscriptions(subscriptions), window, 1000)))

    with closing(PrefectOrigin("source")) as origin:
        yield changes


@pytest.mark.parametrize(
    ("state_type", "state_name", "state"),
    [
        ("COMPLETED", "Cached", "success"),
        ("COMPLETED", "RolledBack", "failed"),
        ("FAILED", "TimedOut", "failed"),
        ("SCHEDULED", "Late", "unfinished"),
        ("CANCELLING", "Cancelling", "unfinished"),
    ],
)
def test_states(changes, state_type, state_name, state):
    [event] = changes([flow_run(state_type=state_type, state_name=state_name)], NIGHTLY)

    assert event.state == state


@pytest.mark.parametrize(
    ("creator", "run_type", "date"),
    [("SCHEDULE", "scheduled", day(1)), ("AUTOMATION", "asset_triggered", None), ("USER", "manual", None)],
)
def test_only_a_schedule_dates_a_run(changes, creator, run_type, date):
    [event] = changes([flow_run(auto_scheduled=False, created_by={"type": creator})], NIGHTLY)

    assert (event.run_type, event.logical_date, event.run_after) == (run_type, date, day(1))


@pytest.mark.parametrize(
    ("value", "date"),
    [("2026-03-05", day(5)), (20260305, day(5)), ("2026-03-05T03:00+03:00", day(5)), (None, None), ("today", None)],
)
def test_a_date_parameter_never_falls_back_on_the_schedule(changes, value, date):
    [event] = changes([flow_run(parameters={"day": value})], BY_DAY)

    assert event.logical_date == date


def test_a_time_without_a_zone_fails_its_alias_alone(changes):
    problem, event = changes([flow_run(parameters={"day": "2026-03-05T03:00"})], BY_DAY, NIGHTLY)

    assert isinstance(problem, Problem)
    assert (problem.alias, event.subscription_alias) == ("by_day", "nightly")
    assert "origin_options.timezone" in problem.reason


def test_a_run_of_a_deleted_deployment_counts_only_for_its_flow(changes):
    [event] = changes([flow_run(deployment_id="deleted")], NIGHTLY, "orders")

    assert event.subscription_alias == "orders"


def test_an_old_run_that_ended_without_an_end_time_is_searched_for(changes, respx_mock):
    [event] = changes([flow_run(state_type="CRASHED", end_time=None)], NIGHTLY, since=day(1))

    assert (event.state, event.observed_at) == ("failed", day(2))
    searches = [json.loads(call.request.content).get("flow_runs", {}) for call in respx_mock.calls]
    assert {"is_null_": True} in [search.get("end_time") for search in searches]


def test_names_are_looked_up_once(changes, respx_mock):
    runs = [flow_run(id=str(number)) for number in range(100)]
    changes(runs, NIGHTLY, BY_DAY)
    assert len(respx_mock.calls) == 6

    assert len(changes(runs, NIGHTLY, BY_DAY)) == 200
    assert len(respx_mock.calls) == 9


def test_a_long_window_asks_for_no_more_events_than_prefect_cloud_allows(changes, respx_mock):
    changes([flow_run()], NIGHTLY, since=ago(days=400))

    occurred = json.loads(respx_mock["events"].calls.last.request.content)["filter"]["occurred"]
    assert datetime.fromisoformat(occurred["until"]) - datetime.fromisoformat(occurred["since"]) == timedelta(days=7)


def test_an_answer_of_another_shape_is_an_error(changes):
    with pytest.raises(ServerError, match="not Prefect's"):
        changes([{"id": "r"}], NIGHTLY)
