"""The guide's DAG on Celery and Redis, with two workers that have one token and no folder in common."""

import io
import shutil
import sys
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet
import pytest
from faults.cian_api import ScriptedCian

from airflow_provider_cian.collection.days import DayRange
from quickstart import ROOT
from quickstart.cian_sandbox import REPORTS, Answer
from quickstart.cluster import Cluster
from quickstart.processes import Service, free_port

pytestmark = pytest.mark.full

DAYS = DayRange(date(2025, 1, 15), date(2026, 1, 14)).days
WORKERS = ("worker-1", "worker-2")


def copy_dag_to(home):
    (home / "dags").mkdir(parents=True, exist_ok=True)
    for name in ("history_dag.py", "cian_common.py"):
        shutil.copy(ROOT / "examples/cian" / name, home / "dags")


def start_worker(cluster, home):
    """Like a worker on another host, it reaches only Redis and Airflow's API, and has none of the others' files."""
    copy_dag_to(home)
    env = cluster.env | dict.fromkeys(("AIRFLOW_HOME", "HOME", "TMPDIR"), str(home))
    del env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]
    options = ["--skip-serve-logs", "--concurrency=1", f"--celery-hostname={home.name}"]
    command = [Path(sys.executable).with_name("airflow"), "celery", "worker", *options]
    cluster.services[home.name] = Service(command, cluster.home / f"{home.name}.log", env)


@pytest.fixture
def cluster(postgres, require_program, tmp_path):
    port = free_port()
    redis = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    env = {
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{port}/0",
        "AIRFLOW__CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{port}/1",
    }
    cluster = Cluster(tmp_path / "main", database_url=postgres.create_database(f"celery_{uuid4().hex}"), env=env)
    copy_dag_to(cluster.home)
    with ExitStack() as running:
        running.callback(Service(redis, tmp_path / "redis.log").stop)
        running.enter_context(cluster)
        for name in WORKERS:
            start_worker(cluster, tmp_path / name)
        yield cluster


def test_a_year_on_two_workers(cluster, bucket, s3_server, tmp_path):
    place = {"endpoint_url": s3_server, "region_name": "us-east-1"}
    cluster.add_connection("aws_default", conn_type="aws", login="made-up", password="made-up-key", extra=place)
    with ScriptedCian(cabinets=("111",), buildings=3, records_per_day=5) as cian:
        cluster.add_connection("cian_default", **cian.connection())
        cian.set_reports("111", DAYS[0], [])
        cian.fail(Answer.error(400, "Try later"), key="2025-06-10")
        cluster.wait_for_dag("cian_history")
        cluster.api.patch("dags/cian_history", json={"is_paused": False}).raise_for_status()
        run_id = cluster.trigger("cian_history", conf={"first_day": DAYS[0], "last_day": DAYS[-1]})
        assert cluster.wait_for_run("cian_history", run_id, timeout=600) == "success"

    files = {Path(key).stem: content for key, content in bucket.contents().items() if key.endswith(".parquet")}
    assert sorted(files) == DAYS[1:]
    for day, content in files.items():
        prices = pyarrow.parquet.read_table(io.BytesIO(content))["billing_price"].to_pylist()
        assert prices == [record["billingPrice"] for record in cian.reports("111", day)]

    tasks = cluster.api.get(f"dags/cian_history/dagRuns/{run_id}/taskInstances").json()["task_instances"]
    assert sorted(task["try_number"] for task in tasks if task["task_id"] == "collect") == [1] * 12 + [2]
    assert cian.count(path=REPORTS, status=200) < len(DAYS) + 30, "only the failed month may be fetched again"
    assert cian.count(status=429) > 0, "the workers should have competed for the token"
    for name in WORKERS:
        assert list((tmp_path / name).glob("logs/**/task_id=collect/**/*.log"))
        assert not list((tmp_path / name).rglob("*.parquet"))
