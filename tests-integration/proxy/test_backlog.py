"""A backlog turns green without the scheduler, and only where that is safe. No scheduler runs here."""

from datetime import datetime

import pytest
from model.shorthand import DAY, ago, collect, day, follow
from proxy.harness import documented

DAYS = range(1, 26)


@pytest.fixture
def backlog(source, target):
    source.add_many([day(number) for number in DAYS], lambda _: ago(minutes=5))


def states(target, dag="a"):
    """The distinct pairs of a run's state and its tasks'."""
    run_states = {run["dag_run_id"]: run["state"] for run in target.runs(dag).values()}
    tasks = target.call("GET", f"dags/{dag}/dagRuns/~/taskInstances", limit=100)["task_instances"]
    return {(run_states[task["dag_run_id"]], task["state"]) for task in tasks}


def held_back(target):
    return sum(datetime.fromisoformat(run["run_after"]) > ago(seconds=0) for run in target.runs().values())


@pytest.mark.usefixtures("backlog")
def test_tasks_and_runs_are_marked_in_bulk(target, wiretap):
    tap = wiretap("target", target)

    assert collect()["created"] == len(DAYS)

    assert states(target) == {("success", "success")}
    patches = [request for request in tap.requests if request.method == "PATCH" and b"success" in request.body]
    assert len(patches) == (2 * len(DAYS) if target.version.startswith("3.1") else 2)


@pytest.mark.usefixtures("backlog")
def test_paused_proxies_future_partitions_and_added_work_are_left_to_the_scheduler(source, target):
    future = ago(days=-30).replace(microsecond=0)
    source.add_run(future, interval=(future, future + DAY))
    target.call("PATCH", "dags/b", {"is_paused": True})
    try:
        collect(follow(), follow(alias="b"), follow(alias="with_more_work"), follow(alias="with_other_work"))
    finally:
        target.call("PATCH", "dags/b", {"is_paused": False})

    assert [date for date, run in target.runs().items() if run["state"] != "success"] == [future]
    assert [states(target, dag) for dag in ("b", "with_more_work", "with_other_work")] == [{("queued", None)}] * 3


@pytest.mark.usefixtures("backlog")
def test_without_the_permission_no_run_is_held_back(target, connect):
    connect("target", target.user_with(documented("Target")))

    assert collect()["created"] == len(DAYS)
    assert (states(target), held_back(target)) == ({("queued", None)}, 0)


@pytest.mark.usefixtures("backlog")
def test_the_documented_permissions_are_enough(target, connect):
    connect("target", target.user_with(documented("Target", "Target, to mark a backlog")))
    assert (collect()["created"], states(target)) == (len(DAYS), {("success", "success")})


@pytest.mark.usefixtures("backlog")
def test_runs_whose_tasks_could_not_be_marked_are_not_marked_and_start_soon(target, wiretap, no_backoff):
    wiretap("target", target).fault_for = lambda method, path, body: "500" if b"new_state" in body else None

    assert collect()["created"] == len(DAYS)

    assert states(target) == {("queued", None)}
    assert max(datetime.fromisoformat(run["run_after"]) for run in target.runs().values()) < ago(minutes=-2)


def test_a_run_that_a_person_marked_is_queued_again_if_that_skipped_its_task(source, target, connect):
    connect("target", target.user_with(documented("Target", "Target, to repair a skipped task")))
    source.add_run(day(1))
    collect()
    target.mark(target.runs()[day(1)]["dag_run_id"], "success", dag="a")
    skips_the_task = states(target) == {("success", "skipped")}
    assert skips_the_task is not target.version.startswith("3.1")

    assert collect()["repaired"] == skips_the_task
    assert states(target) == ({("queued", None)} if skips_the_task else {("success", "success")})
