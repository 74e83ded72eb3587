"""One set of tests for the in-memory Airflow and for real API servers, so that the model cannot drift."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest
from model.memory import MemoryAirflow
from model.shorthand import DAY, day
from proxy.harness import DAGS

from quickstart.cluster import Cluster

RUNS, TASKS = "dags/~/dagRuns", "dags/~/dagRuns/~/taskInstances"


class Api:
    """The same calls for every server. `set_running` stands in for a scheduler."""

    def __init__(self, client, set_running):
        self.client, self.set_running = client, set_running
        self.is_v1 = "v1" in client.base_url.path
        self.date = "execution_date" if self.is_v1 else "logical_date"

    def send(self, method, path, **given):
        given = {key: value.isoformat() if isinstance(value, datetime) else value for key, value in given.items()}
        return self.client.request(method, path, **{"params" if method in ("GET", "DELETE") else "json": given})

    def call(self, method, path, **given):
        answer = self.send(method, path, **given)
        assert answer.is_success, answer.text
        return answer.json()

    def create(self, number, dag="orders", **more):
        fields = {"dag_run_id": f"r{number}", "logical_date": day(number), **more}
        return self.send("POST", f"dags/{dag}/dagRuns", **fields).status_code

    def mark(self, number, state, task=None):
        path = f"dags/orders/dagRuns/r{number}"
        if task:
            extra = {"dry_run": False} if self.is_v1 else {}
            return self.call("PATCH", f"{path}/taskInstances/{task}", new_state=state, **extra)
        return self.call("PATCH", path, state=state)

    def batch(self, path=RUNS, **filters):
        return self._rows(self.call("POST", f"{path}/list", **{"page_limit": 1000, **filters}))

    def get(self, path=RUNS, **filters):
        return self._rows(self.call("GET", path, **{"limit": 1000, **filters}))

    def _rows(self, page):
        return page.get("dag_runs", page.get("task_instances"))


def ids(rows):
    return sorted(row["dag_run_id"] for row in rows)


def in_memory(version):
    server = MemoryAirflow(version)
    for name in ("orders", "payments"):
        server.add_dag(name, {"extract": [-1], "load": [-1], "each": [0, 1, 2]})
    for name in ("a", *(f"many_{number}" for number in range(120))):
        server.add_dag(name, {"done": [-1]}, ["dagrun-proxy"])
    client = httpx.Client(base_url=f"http://memory.invalid/api/{version}", transport=httpx.MockTransport(server))
    return Api(client, lambda run_id: server.set_state(server.runs["orders"][run_id], "running"))


@pytest.fixture(scope="module", params=["memory-v2", "memory-v1", "3.4", pytest.param("2.11", marks=pytest.mark.full)])
def fresh_api(request, tmp_path_factory, airflow_python):
    if request.param.startswith("memory"):
        yield lambda: in_memory(request.param[-2:])
        return
    cluster = Cluster(tmp_path_factory.mktemp("airflow"), python=airflow_python(request.param), services=["api"])
    for name in ["sources.py"] if cluster.is_airflow_2 else ["sources.py", "proxies.py"]:
        shutil.copy(DAGS / name, cluster.dags)

    def sql(statement, *values):
        with closing(sqlite3.connect(cluster.home / "airflow.db", timeout=30)) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute(statement, values)

    def wiped():
        sql("DELETE FROM task_instance")
        sql("DELETE FROM dag_run")
        return Api(cluster.api, lambda run_id: sql("UPDATE dag_run SET state = 'running' WHERE run_id = ?", run_id))

    with cluster:
        cluster.airflow("dags", "reserialize")
        yield wiped


@pytest.fixture
def api(fresh_api):
    return fresh_api()


def test_only_its_own_version_answers(api):
    other = api.client.base_url.join("/api/v2/version" if api.is_v1 else "/api/v1/version")
    assert api.call("GET", "version")["version"].startswith("2." if api.is_v1 else "3.")
    assert api.client.get(other).status_code == 404


def test_dags_and_their_tasks_are_found_by_name(api):
    assert {task["task_id"] for task in api.call("GET", "dags/orders/tasks")["tasks"]} == {"extract", "load", "each"}
    assert api.call("GET", "dags/orders")["tags"] == []
    assert (api.send("GET", "dags/nothing").status_code, api.create(1, "nothing")) == (404, 404)
    if not api.is_v1:
        page = api.call("GET", "dags", tags="dagrun-proxy", order_by="dag_id", limit=1000)
        assert (len(page["dags"]), page["dags"][0]["tags"][0]["name"]) == (100, "dagrun-proxy")
        assert page["total_entries"] > 120


def test_a_new_run_is_queued_with_its_conf_interval_and_tasks(api):
    api.create(1, conf={"k": [1]}, data_interval_start=day(1), data_interval_end=day(2))

    [run] = api.batch()
    assert (run["state"], run["run_type"], run["end_date"], run["conf"]) == ("queued", "manual", None, {"k": [1]})
    assert datetime.fromisoformat(run["logical_date"]) == datetime.fromisoformat(run["data_interval_end"]) - DAY
    tasks = api.get("dags/orders/dagRuns/r1/taskInstances")
    assert sorted(task["map_index"] for task in tasks) == [-1, -1, 0, 1, 2]
    assert {(task["state"], datetime.fromisoformat(task[api.date])) for task in tasks} == {(None, day(1))}


def test_a_run_id_and_a_logical_date_are_each_unique_within_a_dag(api):
    assert api.create(1) == 200
    assert api.create(1, dag_run_id="other") == 409
    assert api.create(2, dag_run_id="r1") == 409
    assert api.create(1, "payments") == 200


def test_deleting_frees_the_date_and_spares_a_running_run(api):
    api.create(1)
    assert [api.send("DELETE", "dags/orders/dagRuns/r1").status_code for _ in range(2)] == [204, 404]
    assert api.send("PATCH", "dags/orders/dagRuns/r1", state="failed").status_code == 404
    assert api.batch(TASKS) == []
    assert api.create(1) == 200

    api.set_running("r1")
    assert api.send("DELETE", "dags/orders/dagRuns/r1").status_code == (204 if api.is_v1 else 409)


def test_the_batch_call_filters_sorts_counts_and_includes_both_bounds(api):
    for number in (3, 1, 4, 2):
        api.create(number)
    api.create(5, "payments")
    api.mark(4, "failed")

    bounds = {f"{api.date}_gte": day(2), f"{api.date}_lte": day(4)}
    page = api.call("POST", f"{RUNS}/list", **bounds, order_by=api.date, page_limit=2, page_offset=1)
    assert ([run["dag_run_id"] for run in page["dag_runs"]], page["total_entries"]) == (["r3", "r4"], 3)
    assert ids(api.batch(states=["failed", "success"])) == ids(api.batch(end_date_gte=day(1))) == ["r4"]
    assert ids(api.batch(dag_ids=["payments", "nothing"])) == ["r5"]


@pytest.mark.parametrize(("path", "task"), [(RUNS, None), (TASKS, "load")])
def test_a_new_state_by_hand_keeps_the_end_date_and_shows_in_updated_at(api, path, task):
    api.create(1)
    api.mark(1, "failed", task)
    [before] = api.get(path, state=["failed"])
    moment = datetime.now(UTC)
    changed = {"state": ["success", "failed"], "updated_at_gte": moment, "end_date_lte": moment}
    assert api.get(path, **changed) == []

    api.mark(1, "success", task)

    after = [row for row in api.get(path, **changed) if row.get("task_id") == task]
    assert [(row["state"], row["end_date"]) for row in after] == [("success", before["end_date"])]


def test_the_batch_call_cannot_filter_by_updated_at(api):
    api.create(1)
    answer = api.send("POST", f"{RUNS}/list", page_limit=10, updated_at_lte=day(1))
    assert answer.json()["total_entries"] == 1 if api.is_v1 else answer.status_code == 422


def test_only_airflow_3s_get_finds_an_unfinished_run_by_end_date(api):
    api.create(1)
    assert ids(api.get(end_date_gte=day(1))) == ([] if api.is_v1 else ["r1"])
    assert api.get(end_date_lte=day(1)) == []


def test_a_cleared_run_keeps_its_id_and_loses_its_end_date_and_task_states(api):
    api.create(1)
    api.mark(1, "success", "load")
    api.mark(1, "success")

    api.call("POST", "dags/orders/dagRuns/r1/clear", dry_run=False)

    assert [(run["dag_run_id"], run["state"], run["end_date"]) for run in api.batch()] == [("r1", "queued", None)]
    assert len(api.batch(TASKS, state=["none" if api.is_v1 else None])) == 5


def test_failing_a_run_skips_waiting_tasks_and_leaves_finished_ones(api):
    api.create(1)
    api.mark(1, "failed", "load")
    assert api.batch()[0]["state"] == "queued"

    api.mark(1, "failed")

    states = {task["task_id"]: task["state"] for task in api.batch(TASKS, task_ids=["extract", "load"])}
    assert states == {"load": "failed", "extract": "skipped"}


def test_a_task_marked_successful_leaves_its_run_failed(api):
    api.create(1)
    api.mark(1, "failed", "load")
    api.mark(1, "failed")

    api.mark(1, "success", "load")

    assert api.batch()[0]["state"] == "failed"
    assert ids(api.batch(TASKS, state=["success"], **{f"{api.date}_gte": day(1), f"{api.date}_lte": day(1)})) == ["r1"]


def test_airflow_3_clamps_a_get_silently_and_the_batch_call_is_not_clamped(api):
    for number in range(1, 22):
        api.create(number)
    page = api.call("GET", TASKS, limit=1000)
    assert len(page["task_instances"]) == (105 if api.is_v1 else 100)
    assert page["total_entries"] == len(api.batch(TASKS)) == 105


def test_airflow_3_finds_runs_and_tasks_without_a_date_by_run_after(api):
    if api.is_v1:
        api.create(1)
        assert "run_after" not in api.batch()[0]
        return
    for number in (1, 2):
        api.create(number, logical_date=None, run_after=day(number))

    assert api.batch(logical_date_gte=day(0)) == []
    assert ids(api.batch(run_after_gte=day(2))) == ids(api.get(run_after_gte=day(2))) == ["r2"]
    tasks = api.batch(TASKS, run_after_lte=day(1))
    assert {(task["dag_run_id"], datetime.fromisoformat(task["run_after"])) for task in tasks} == {("r1", day(1))}


def test_warnings_and_health_have_their_shapes(api):
    assert api.call("GET", "dagWarnings", dag_id="orders")["total_entries"] == 0
    if not api.is_v1:
        assert api.call("GET", "dagWarnings", dag_id="orders")["dag_warnings"] == []
        assert "status" in api.call("GET", "monitor/health")["triggerer"]
