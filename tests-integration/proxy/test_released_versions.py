"""What earlier releases have stored still works. Those releases are only run."""

import json
import os
import subprocess
import sys

import pytest
from model.shorthand import ago, collect, collector, day, follow, synthesize
from model.world import task_context

from dagrun_proxy.engine import variables
from quickstart import ROOT

# The installed package's provider entry point would otherwise fail on the older one that shadows it.
PROGRAM = """
import sys, datetime, dagrun_proxy
assert dagrun_proxy.__file__.startswith(sys.argv[1])
dagrun_proxy.get_provider_info = lambda: {"package-name": "dagrun-proxy", "name": "older", "description": "older"}
from dagrun_proxy.operators.proxy import DAGRunProxyOperator
start, end = map(datetime.datetime.fromisoformat, sys.argv[2:])
DAGRunProxyOperator(
    task_id="collect", conn_id="source", target_conn_id="target", origin="airflow",
    subscriptions=[{"origin_job_id": "orders", "alias": "a"}],
).execute({"data_interval_start": start, "data_interval_end": end})
"""


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_older_proxy_runs_are_kept_and_can_be_withdrawn(newest, tmp_path, require_program, version):
    install = [require_program("uv"), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path, f"dagrun-proxy=={version}"], check=True)
    run_ids = [newest.add_run(day(number)) for number in (1, 2)]
    window = ago(hours=1).isoformat(), ago(hours=0).isoformat()
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, *window], env=environment, check=True)
    made = newest.runs()
    assert "source_conn_id" not in made[day(1)]["conf"]

    counts = collect()
    assert (counts["created"], counts["already_exists"]) == (0, 2)
    assert newest.runs() == made

    newest.clear(run_ids[0])
    assert collect()["withdrawn"] == 1


FORMAT_1_COMMIT = "85688e9"
# Prints the Variables that a scheduled collection leaves.
FORMAT_1_PROGRAM = """
import datetime, json, sys, types, dagrun_proxy.marks
assert dagrun_proxy.__file__.startswith(sys.argv[1])
from dagrun_proxy.operators.proxy import DAGRunProxyOperator as Operator
saved = {}
dagrun_proxy.marks.Variable = types.SimpleNamespace(
    get=lambda key, default: saved.get(key), set=lambda key, value, description: saved.update({key: value})
)
start, end = map(datetime.datetime.fromisoformat, sys.argv[3:])
Operator(
    task_id="collect", conn_id="source", target_conn_id="target", origin="airflow",
    subscriptions=json.loads(sys.argv[2]),
).execute({
    "data_interval_start": start, "data_interval_end": end, "dag_run": types.SimpleNamespace(run_type="scheduled"),
    "ti": types.SimpleNamespace(dag_id="relay", task_id="collect", map_index=-1),
})
print(json.dumps(saved))
"""


def run_format_1(folder, *arguments):
    archive = ["git", "archive", FORMAT_1_COMMIT, "packages/dagrun-proxy/src", "packages/http-core/src"]
    files = subprocess.run(archive, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
    code = folder / "packages/dagrun-proxy/src"
    command = [sys.executable, "-c", FORMAT_1_PROGRAM, code, *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(code)}, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def test_runs_and_marks_in_the_first_format_are_followed_and_can_be_withdrawn(newest, tmp_path, monkeypatch):
    subscription = follow(mirror_failures=True, **synthesize())
    long_ago = ago(days=30)
    states = {1: "success", 2: "failed", 4: "success"}
    run_ids = {number: newest.add_run(day(number), state, ended=long_ago) for number, state in states.items()}
    saved = run_format_1(tmp_path, json.dumps([subscription]), ago(days=31).isoformat(), ago(days=29).isoformat())
    assert newest.states() == {1: "queued", 2: "failed", 3: "queued", 4: "queued"}
    monkeypatch.setattr(variables, "read_variable", saved.get)
    monkeypatch.setattr(variables, "write_variable", lambda key, value, description: saved.update({key: value}))

    newest.add_run(day(5), ended=ago(days=20))  # after the mark, and before the resync
    newest.add_run(day(3), "running")
    newest.clear(run_ids[1])
    newest.clear(newest.runs()[day(2)]["dag_run_id"], dag="a")
    counts = collector(subscription).execute(task_context())

    assert (counts["created"], counts["withdrawn"], counts["mirrored"]) == (1, 2, 1)
    assert newest.states() == {2: "failed", 4: "queued", 5: "queued"}
