"""Past a limit, a collection is refused before it fills memory. Below it, the work grows no faster than the job."""

import itertools
import json
import resource
import threading
from collections import Counter
from datetime import timedelta
from http.server import ThreadingHTTPServer

import pytest
from faults.trial import Endless, run_forked
from model.shorthand import DAY, collect, collector, day, follow, synthesize
from model.world import World, task_context

import dagrun_proxy
from dagrun_proxy._http import Retry
from dagrun_proxy.models import ExternalRunEvent, FetchRunsResult

MIB = 2**20
CAP = 512 * MIB
MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize(
    ("style", "cause", "requests"),
    # After an answer that it cannot use, the source is asked once more, to see whether one DAG is to blame.
    [("flood", "limit of 256 MiB", 3), ("gzip", "limit of 256 MiB", 3), ("drip", "timed out", 8)],
)
def test_an_endless_answer_is_refused(monkeypatch, style, cause, requests):
    monkeypatch.setattr("dagrun_proxy.hooks.airflow_api.Retry", lambda: Retry(first_wait=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        extra = {"api_version": "v2", "timeout": 0.2 if style == "drip" else 60}
        fields = {"conn_type": "http", "host": f"127.0.0.1:{server.server_port}/{style}", "extra": extra}
        for side in ("SOURCE", "TARGET"):
            monkeypatch.setenv(f"AIRFLOW_CONN_{side}", json.dumps(fields))
        ending = run_forked(collect, spare_memory=CAP)
        server.shutdown()
    assert (ending.result.count(cause), server.requests) == (2, requests), ending.result  # once for each side


@pytest.fixture
def world():
    with World() as world:
        yield world


def add_job(world, name, dates, tasks=(-1,)):
    """Add a source DAG with its proxy, and successful runs that finished one after another."""
    world.source.add_dag(name, {"load": tasks})
    world.target.add_dag(name, {"done": [-1]}, ["dagrun-proxy"])
    for date in dates:
        world.now += timedelta(milliseconds=1)
        run = world.source.create(name, date.isoformat(), date, (date, date + MINUTE))
        for row in (*run.tasks, run):
            world.source.set_state(row, "success")
    world.now += timedelta(milliseconds=1)


@pytest.mark.parametrize(("most", "limit"), [(100, 100), pytest.param(10**9, 10_000, marks=pytest.mark.full)])
def test_a_gap_of_fifty_million_partitions_is_refused_and_the_observed_run_delivered(world, most, limit):
    add_job(world, "a", [day(1)])
    world.target.create("a", "by_hand", day(1).replace(year=1930))
    subscription = follow("a", **synthesize(most=most, cron="* * * * *"))

    def task():
        with pytest.raises(Exception, match=f"more than {limit:,} partitions are missing"):
            collect(subscription, start=world.now - DAY, end=world.now)
        return world.requests, world.writes

    ending = run_forked(task, watch=dagrun_proxy, spare_memory=64 * MIB)
    assert ending.state == "success", ending.result
    assert (ending.result[0] < 20, ending.result[1], ending.calls < 2000 + 10 * limit) == (True, 1, True), ending


@pytest.mark.parametrize(
    ("runs_per_page", "cause"),
    [(0, "pages do not end"), (1, "pages do not end"), pytest.param(1000, "500,000 runs", marks=pytest.mark.full)],
)
def test_a_never_ending_origin_is_refused_and_nothing_written(world, monkeypatch, runs_per_page, cause):
    numbers = itertools.count()

    class NeverEnding:
        def __init__(self, conn_id):
            pass

        def fetch_runs(self, request):
            dates = [day(1) + MINUTE * next(numbers) for _ in range(runs_per_page)]
            runs = (ExternalRunEvent("x", "a", "a", str(date), date, request.window.start) for date in dates)
            return FetchRunsResult(tuple(runs), f"page {next(numbers)}")

    add_job(world, "a", [])
    monkeypatch.setattr("dagrun_proxy.engine.sides.origin_class", lambda name: NeverEnding)

    def task():
        with pytest.raises(Exception, match=cause):
            collect(follow("a"))
        return world.writes

    assert run_forked(task, spare_memory=CAP)[:2] == ("success", 0)


def work_for(jobs, runs, page_size=1000, **options):
    """Deliver, then repeat. Return what that took: requests other than creates, bytes read, calls and memory."""

    def task():
        with World() as world:
            began, names = world.now, [f"job_{number}" for number in range(jobs)]
            for number, name in enumerate(names):
                # Each job has its own minute of the hour, as real schedules do.
                add_job(world, name, [day(-4000) + (60 * hour + number % 60) * MINUTE for hour in range(runs)])
            operator = collector(*(follow(name, name, **options) for name in names), page_size=page_size)
            methods = Counter()
            world.on_write = lambda request: methods.update([request.method])
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            counts = [operator.execute(task_context(began, world.now)) for _ in range(2)]
            assert counts[0]["created"] == counts[1]["already_exists"] == methods["POST"] == jobs * runs
            # The one other write asks whether a backlog may be marked, which the in-memory Airflow refuses.
            assert world.writes == jobs * runs + 1
            grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
            return {"reads": world.requests - world.writes, "bytes": world.bytes_read, "KiB": grown}

    ending = run_forked(task, watch=dagrun_proxy, spare_memory=2 * CAP, timeout=900)
    assert ending.state == "success", ending.result
    return ending.result | {"calls": ending.calls}


def full(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("usual", "tenfold", "options"),
    [
        # Small pages, so that both sizes need several: a job that fits in one page is cheaper for each row.
        pytest.param((50, 2, 20), (500, 2, 20), {"task": "load"}, id="500 task subscriptions"),
        pytest.param((2, 30, 20), (2, 300, 20), synthesize(cron="0 * * * *"), id="600 runs with synthesis"),
        full((500, 2), (5000, 2), {}, id="5,000 subscriptions"),
        full((500, 2), (5000, 2), {"task": "load", "mirror_failures": True}, id="5,000 task subscriptions"),
        full((10, 1000), (10, 10_000), {}, id="100,000 runs"),
    ],
)
def test_ten_times_the_job_is_at_most_ten_times_the_work(usual, tenfold, options):
    small, large = work_for(*usual, **options), work_for(*tenfold, **options)
    print(f"\n{usual}: {small}\n{tenfold}: {large}")
    # Pages overlap by a row, and the allocator takes memory in large steps.
    room = {"reads": 11 * small["reads"], "bytes": 11 * small["bytes"], "calls": 11 * small["calls"]}
    room["KiB"] = 11 * max(small["KiB"], 8 * 1024)
    assert {name: (small[name], large[name]) for name in room if large[name] > room[name]} == {}
