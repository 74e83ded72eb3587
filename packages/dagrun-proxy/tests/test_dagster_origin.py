"""The `dagster` origin, in cases that a real server does not produce on demand."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import httpx
import pytest
from model.shorthand import ago, day

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, PartitionRange, Problem
from dagrun_proxy.origins.dagster import DagsterOrigin
from dagrun_proxy.origins.dagster.followed import Followed
from dagrun_proxy.origins.dagster.meaning import keys_between
from dagrun_proxy.origins.named_dates import UnreadableError
from dagrun_proxy.origins.server import ServerError


class FakeDagster:
    """Its jobs have the ops `extract` and `load`. It ignores time filters, and gives at most `largest_page` runs."""

    def __init__(self):
        self.runs = []
        self.jobs = {"etl": ["orders", "refunds"]}
        self.largest_page = 1000
        self.requests = 0

    def add(self, status="SUCCESS", *, job="orders", location="etl", key="2026-03-01", tags=None, **fields):
        tags = {"partition": key, **(tags or {})}
        run = dict.fromkeys(["parentRunId", "rootRunId", "stepKeysToExecute", "resolvedOpSelection"])
        run |= dict.fromkeys(["assetSelection", "assetCheckSelection"])
        run |= dict.fromkeys(["creationTime", "endTime", "updateTime"], ago(minutes=1).timestamp())
        run |= {"runId": f"run{len(self.runs)}", "jobName": job, "status": status}
        run["tags"] = [{"key": f"dagster/{name}", "value": value} for name, value in tags.items()]
        run["repositoryOrigin"] = {"repositoryLocationName": location}
        self.runs.insert(0, run | fields)
        return run["runId"]

    def __call__(self, request):
        self.requests += 1
        body = json.loads(request.content)
        data = {}
        for alias, field in re.findall(r"(q\d+): (\w+)", body["query"]):
            own = {name.partition("_")[2]: v for name, v in body["variables"].items() if name.startswith(f"{alias}_")}
            data[alias] = self.answer(field, own)
        return httpx.Response(200, json={"data": data})

    def answer(self, field, variables):
        if field == "runsOrError":
            return {"results": self.page(**variables)}
        repositories = [
            {"name": "repo", "location": {"name": location}, "jobs": [{"name": name} for name in names]}
            for location, names in self.jobs.items()
        ]
        return {
            "runOrError": {"kind": "Run"},
            "repositoriesOrError": {"nodes": repositories},
            "pipelineOrError": {"solidHandles": [{"handleID": "extract"}, {"handleID": "load"}]},
            "assetNodes": [],
        }[field]

    def page(self, filter, cursor, limit):
        start = [run["runId"] for run in self.runs].index(cursor) + 1 if cursor else 0
        matches = [
            run
            for run in self.runs[start:]
            if run["status"] in filter.get("statuses", [run["status"]])
            and run["runId"] in filter.get("runIds", [run["runId"]])
            and run["jobName"] == filter.get("pipelineName", run["jobName"])
        ]
        return matches[: min(limit, self.largest_page)]


@pytest.fixture
def origin(connect):
    connect("source", host="dagster.test")
    with closing(DagsterOrigin("source")) as origin:
        yield origin


@pytest.fixture
def dagster(respx_mock):
    fake = FakeDagster()
    respx_mock.post("http://dagster.test/graphql").mock(side_effect=fake)
    return fake


def changes(origin, *subscriptions):
    subscriptions = parse_subscriptions(subscriptions or ["orders"])
    return list(origin.fetch_changes(FetchRunsRequest(subscriptions, ObservationWindow(ago(hours=1), None), 1000)))


def states(origin, *subscriptions):
    return {event.source_run_id: event.state for event in changes(origin, *subscriptions)}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"data": None, "errors": [{"message": "no such field"}]}, "no such field"),
        ({"data": {"q0": {"results": []}, "q1": {"results": []}}, "errors": [{"message": "in part"}]}, "in part"),
        ({"data": {"q0": {"results": []}, "q1": {"message": "database is down"}}}, "database is down"),
        ({"data": {"q0": {"results": []}, "q1": {}}}, "not Dagster's"),
        ({"data": {}}, "not Dagster's"),
        ([], "not Dagster's"),
    ],
)
def test_an_error_under_status_200_is_never_no_runs(origin, respx_mock, body, message):
    respx_mock.route().respond(json=body)

    with pytest.raises(ServerError, match=message):
        changes(origin)


def test_clamped_pages_lose_no_run(origin, dagster):
    dagster.largest_page = 3
    ids = [dagster.add() for _ in range(10)]

    assert states(origin) == dict.fromkeys(ids, "success")


def test_a_server_that_ignores_the_cursor_is_an_error(origin, dagster):
    dagster.add()
    dagster.page = lambda **_: dagster.runs

    with pytest.raises(ServerError, match="ignores the cursor"):
        changes(origin)


def test_requests_do_not_grow_with_jobs_or_runs(origin, dagster):
    jobs = dagster.jobs["etl"] = [f"job{number}" for number in range(20)]
    for job in jobs * 10:
        dagster.add(job=job, stepKeysToExecute=["extract", "load"])

    assert len(changes(origin, *jobs)) == 200
    assert dagster.requests == 4  # a page, its end, the jobs' names, and their contents

    ranges = [PartitionRange(subscription, day(1), day(1)) for subscription in parse_subscriptions(jobs)]
    assert len(list(origin.fetch_partitions(ranges, 1000))) == 200
    assert dagster.requests == 6


def test_a_run_that_was_seen_before_still_gets_its_new_state(origin, dagster):
    run_id = dagster.add("STARTED")
    assert states(origin) == {run_id: "unfinished"}

    dagster.runs[0]["status"] = "SUCCESS"

    assert states(origin) == {run_id: "success"}


@pytest.mark.parametrize(
    ("status", "tags", "state"),
    [
        ("CANCELED", {}, "failed"),
        ("FAILURE", {"will_retry": "false"}, "failed"),
        ("FAILURE", {"will_retry": "true"}, "unfinished"),
        ("FAILURE", {"will_retry": "true", "auto_retry_run_id": "next"}, "failed"),
        ("SUSPENDED", {}, "unfinished"),
    ],
)
def test_states(origin, dagster, status, tags, state):
    run_id = dagster.add(status, tags=tags)

    assert states(origin) == {run_id: state}


def test_a_retry_of_an_old_retry_belongs_to_the_first_attempt(origin, dagster):
    long_ago = dict.fromkeys(["creationTime", "endTime", "updateTime"], day(2).timestamp())
    retry = {"tags": {"is_resume_retry": "true"}, "stepKeysToExecute": ["load"], "rootRunId": "run0"}
    first = dagster.add("FAILURE", tags={"schedule_name": "nightly"}, **long_ago)
    second = dagster.add("FAILURE", parentRunId=first, **retry, **long_ago)
    third = dagster.add(parentRunId=second, **retry)

    [event] = changes(origin)

    assert (event.source_run_id, event.run_after, event.run_type) == (third, day(2), "scheduled")


@pytest.mark.parametrize(
    ("parent", "tags"),
    [
        ("deleted", {"is_resume_retry": "true"}),
        ("run0", {"is_resume_retry": "true", "step_selection": "load"}),
        ("run0", {"is_asset_resume_retry": "true"}),
    ],
)
def test_a_retry_tag_alone_does_not_make_some_steps_a_whole_run(origin, dagster, parent, tags):
    failed = dagster.add("FAILURE")
    dagster.add(parentRunId=parent, stepKeysToExecute=["load"], tags=tags)

    assert states(origin) == {failed: "failed"}


def test_one_name_in_two_locations_needs_a_location_and_blocks_nothing_else(origin, dagster):
    dagster.jobs["staging"] = ["orders"]
    wanted = dagster.add()
    dagster.add(location="staging")
    located = {"origin_job_id": "orders", "alias": "located", "origin_options": {"location": "etl"}}

    problem, event = changes(origin, "orders", located)

    assert isinstance(problem, Problem)
    assert "in repo@etl, repo@staging" in problem.reason
    assert (event.subscription_alias, event.source_run_id) == ("located", wanted)


def test_fetch_runs_names_a_missing_job(origin, dagster):
    request = FetchRunsRequest(parse_subscriptions(["order"]), ObservationWindow(ago(hours=1), None), 10)

    with pytest.raises(RuntimeError, match="Did you mean 'orders'"):
        origin.fetch_runs(request)


@pytest.mark.parametrize(
    ("key", "key_format", "zone", "date"),
    [
        ("2026-03-01", None, None, day(1)),
        ("2026-03-01", None, "Asia/Tokyo", datetime(2026, 2, 28, 15, tzinfo=UTC)),
        ("2026-03-01-09:00", None, "Asia/Tokyo", day(1)),
        ("2026-03-01T09:00:00+09:00", None, None, day(1)),
        ("2026/03", "%Y/%m", None, day(1)),
        ("2026-10-25-02:00+0100|eu", "%Y-%m-%d-%H:%M|eu", "Europe/Berlin", datetime(2026, 10, 25, 1, tzinfo=UTC)),
        ("customer_7", None, None, None),
        ("20260301", None, None, None),
        ("red|large", None, None, None),
    ],
)
def test_the_date_of_a_key(key, key_format, zone, date):
    assert Followed("orders", key_format=key_format, timezone=zone and ZoneInfo(zone)).date_of(key) == date


@pytest.mark.parametrize(
    ("key", "advice"), [("2026-03-01-09:00", "origin_options.timezone"), ("2026-03-01|eu", r"'%Y-%m-%d\|eu'")]
)
def test_a_key_is_not_guessed_at(key, advice):
    with pytest.raises(UnreadableError, match=advice):
        Followed("orders").date_of(key)


def test_a_range_has_only_the_keys_that_the_job_defines():
    weekdays = ["2026-03-05", "2026-03-06", "2026-03-09", "2026-03-10"]

    assert keys_between("2026-03-06", "2026-03-09", weekdays) == ["2026-03-06", "2026-03-09"]
    assert keys_between("2026-03-02", "2026-03-09", weekdays) == ["2026-03-02", "2026-03-09"]
