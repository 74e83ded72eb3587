import json
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from faults.cian_api import ScriptedCian

from quickstart import ROOT
from quickstart.cian_sandbox import NEWBUILDING, Answer
from quickstart.cluster import Cluster
from quickstart.environments import NEWEST
from quickstart.processes import wait_until

MOSCOW = timezone(timedelta(hours=3))
VERSIONS = [NEWEST, *(pytest.param(old, marks=pytest.mark.full) for old in ("2.9", "2.11", "3.1"))]


@pytest.fixture(scope="module", params=VERSIONS)
def cluster(request, airflow_python, tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    env = {"HOME": str(home), "AIRFLOW__CORE__TEST_CONNECTION": "Enabled"}
    cluster = Cluster(home, python=airflow_python(request.param), env=env)
    for dag in (ROOT / "examples/cian/first_dag.py", Path(__file__).parent / "dags/cian_probe.py"):
        shutil.copy(dag, cluster.dags)
    with ScriptedCian(cabinets=("111", "222"), buildings=3) as cluster.cian, cluster:
        cluster.add_connection("cian_default", **cluster.cian.connection() | {"conn_type": "cian"})
        yield cluster


def test_the_readme_dag_collects_up_to_yesterday_on_schedule(cluster):
    cluster.wait_for_dag("cian_files")
    cluster.api.patch("dags/cian_files", json={"is_paused": False}).raise_for_status()
    [run] = wait_until(lambda: cluster.api.get("dags/cian_files/dagRuns").json()["dag_runs"], "a scheduled run", 120)
    assert cluster.wait_for_run("cian_files", run["dag_run_id"]) == "success"
    due = datetime.fromisoformat(run["data_interval_end"]).astimezone(MOSCOW).date()
    for cabinet in cluster.cian.tokens:
        days = sorted(file.stem for file in cluster.home.glob(f"cian/{cabinet}/*/*"))
        assert days == [str(due - timedelta(days=back)) for back in range(30, 0, -1)]


def test_mapped_tasks_a_retry_and_xcom(cluster):
    cian = cluster.cian
    cian.requests.clear()
    cian.set_reports("222", "2020-01-01", [])
    cian.fail(Answer.error(400, f"Bad {cian.tokens['222']} for +70001234567"), cabinet="222", key="2020-01-02")
    cluster.wait_for_dag("cian_probe")
    run_id = cluster.trigger("cian_probe")
    assert cluster.wait_for_run("cian_probe", run_id) == "success"

    assert cian.count(cabinet="111", path=NEWBUILDING) == 3
    assert [cian.count(cabinet="222", key=f"2020-01-0{day}") for day in (1, 2, 3)] == [1, 2, 1]
    files = sorted(cluster.home.glob("probe/[12]*/*/*"))
    assert len(files) == 5
    started = datetime.fromisoformat(cluster.api.get(f"dags/cian_probe/dagRuns/{run_id}").json()["start_date"])
    stamps = {json.loads(line)["snapshot_ts"] for file in files for line in file.read_bytes().splitlines()}
    assert stamps == {started.strftime("%Y-%m-%dT%H:%M:%S")}
    xcom = cluster.api.get(f"dags/cian_probe/dagRuns/{run_id}/taskInstances/range/xcomEntries/empty_days").json()
    assert "2020-01-01" in str(xcom["value"])
    logs = "".join(file.read_text() for file in cluster.home.glob("logs/dag_id=cian_probe/**/*.log"))
    assert "Bad *** for [phone]" in logs
    assert "3 of 3 cabinet-days" in logs
    assert "sandbox-token" not in logs
    assert "+7000" not in logs


def test_the_connection_test(cluster):
    unset = {} if cluster.is_airflow_2 else dict.fromkeys(("login", "password", "schema", "port"))
    body = {"connection_id": "untried", **unset, **cluster.cian.connection(), "conn_type": "cian"}
    answer = cluster.api.post("connections/test", json=body).json()
    assert answer == {"status": True, "message": "Connection successful: 2 cabinets answered"}
