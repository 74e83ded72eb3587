"""What the Airflow origin costs in requests and memory. tests-integration checks its answers on real servers."""

import gc
import tracemalloc
from datetime import timedelta

import httpx
import pytest
from model.memory import MemoryAirflow
from model.shorthand import DAY, ago, day

from dagrun_proxy._http import Retry
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Problem, Subscription
from dagrun_proxy.origins.airflow import AirflowOrigin

DAG_IDS = [f"dag{number:03}" for number in range(256)]


class Source(MemoryAirflow):
    """Counts requests, and answers with `status` when `refuses` says so."""

    def __init__(self, version):
        super().__init__(version)
        self.requests = 0
        self.status = 500
        self.refuses = lambda request, answer: False
        for dag_id in DAG_IDS:
            self.add_dag(dag_id, {"load": [-1]})

    def __call__(self, request):
        self.requests += 1
        answer = super().__call__(request)
        return httpx.Response(self.status) if self.refuses(request, answer) else answer

    def add_success(self, dag_id, date, *, task_ended=None, conf=None):
        run = self.create(dag_id, f"scheduled__{date.isoformat()}", date, (date, date + DAY), conf=conf)
        for row in (*run.tasks, run):
            self.set_state(row, "success")
        for task in run.tasks:
            task.end_date = task.updated_at = task_ended or task.end_date
        return run


@pytest.fixture(params=["v1", "v2"])
def source(request, connect, monkeypatch):
    source = Source(request.param)
    connect("source", {"api_version": request.param, "trust_env": False})
    monkeypatch.setattr("httpx.HTTPTransport.handle_request", lambda transport, request: source(request))
    monkeypatch.setattr("dagrun_proxy.hooks.airflow_api.Retry", lambda: Retry(sleep=lambda seconds: None))
    return source


@pytest.fixture
def origin(source):
    origin = AirflowOrigin("source")
    yield origin
    origin.close()


def poll(origin, task=None, dag_ids=DAG_IDS, page_size=1000):
    options = {"task_id": task} if task else {}
    subscriptions = tuple(Subscription(dag_id, dag_id, origin_options=options) for dag_id in dag_ids)
    window = ObservationWindow(ago(minutes=5), None)
    return list(origin.fetch_changes(FetchRunsRequest(subscriptions, window, page_size)))


def blamed(answer):
    return {item.alias for item in answer if isinstance(item, Problem)}


@pytest.mark.parametrize(("task", "requests"), [(None, 3), ("load", 6)])
def test_an_idle_poll_costs_a_few_requests(source, origin, task, requests):
    assert poll(origin, task) == []
    assert source.requests == requests


def test_tasks_that_ended_long_before_their_runs_are_looked_up_once(source, origin):
    for dag_id in DAG_IDS:
        source.add_success(dag_id, day(1), task_ended=ago(hours=1))

    assert [poll(origin, "load") for _ in range(3)] == [[], [], []]
    assert source.requests == 3 * 6 + 1


def test_a_task_that_is_missing_from_a_finished_run_is_named_at_every_poll(source, origin):
    source.add_success("dag007", day(1))

    assert [blamed(poll(origin, "lod")) for _ in range(2)] == [{"dag007"}, {"dag007"}]


def test_bad_runs_are_narrowed_down_to_their_dags(source, origin):
    bad = {"dag007", "dag200"}
    for dag_id in DAG_IDS:
        source.add_success(dag_id, day(1), conf={"spoilt": True} if dag_id in bad else {})
    source.refuses = lambda request, answer: b"spoilt" in answer.content

    answer = poll(origin)

    assert blamed(answer) == bad
    assert {item.origin_job_id for item in answer if not isinstance(item, Problem)} == set(DAG_IDS) - bad
    assert source.requests <= 40


@pytest.mark.parametrize("status", [500, 503])
@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_server_that_is_down_is_not_asked_for_each_dag(source, origin, status, method):
    source.status = status
    source.refuses = lambda request, answer: request.method == method

    with pytest.raises(AirflowApiError, match=f"status {status}"):
        poll(origin)

    assert source.requests <= 7


def test_airflow_2s_refusal_of_an_unreadable_dags_tasks_blocks_no_other(source, origin):
    source.add_success("dag007", day(1))
    source.status = 403
    source.refuses = lambda request, answer: (
        source.version == "v1" and "taskInstances" in request.url.path and b"hidden" in request.content
    )

    answer = poll(origin, "load", ["dag007", "hidden"])

    assert [item.origin_job_id for item in answer if not isinstance(item, Problem)] == ["dag007"]


def test_one_request_tells_that_no_proxy_is_its_own_source(source, origin):
    answers = {origin.is_own_source(Subscription(name, name), "http://target.test", "2026") for name in DAG_IDS}

    assert (answers, source.requests) == ({False}, 1)


@pytest.mark.parametrize("task", [None, "load"])
def test_history_is_read_without_keeping_its_pages(source, origin, task):
    for number in range(1000):
        source.add_success(DAG_IDS[number % 10], day(1) + timedelta(hours=number // 10), conf={"text": "x" * 10_000})
    poll(origin, task, ["dag255"])  # opens the connection

    tracemalloc.start()
    try:
        events = poll(origin, task, page_size=50)
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert len(events) == 1000
    assert kept < 1000 * 1000
