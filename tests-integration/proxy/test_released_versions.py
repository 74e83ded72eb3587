"""Runs made by the released packages of this name count as delivered. Those packages are only run."""

import os
import subprocess
import sys

import pytest
from model.shorthand import ago, collect, day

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
