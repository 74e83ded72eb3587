import json
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from quickstart import ROOT, environments
from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster

PINS = environments.constraints(f"airflow-{environments.NEWEST}")
JOBS = Path(__file__).parent / "jobs"


@pytest.fixture
def clone(tmp_path):
    """A repository whose one commit is the work tree as it is now."""
    folder = tmp_path / "clone"
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), listed.decode().split("\0")[:-1]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for arguments in ("init -q", "config user.name test", "config user.email test@example.invalid", "add -A"):
        subprocess.run(["git", *arguments.split()], cwd=folder, check=True)
    subprocess.run(["git", "commit", "-qm", "snapshot"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("packaging"), services=["api"])
    shutil.copy(ROOT / "quickstart/dags/producer/daily_orders.py", cluster.dags)
    (cluster.dags / "proxies.py").write_text(
        "# An Airflow DAG file.\nfrom dagrun_proxy.dags import build_proxy_dags\nbuild_proxy_dags(['orders'])"
    )
    with cluster:
        cluster.airflow("dags", "reserialize")
        yield cluster


class Installation:
    """An environment outside the checkout, holding only what its requirements bring."""

    def __init__(self, folder, cluster, requirements):
        self.folder, self.cluster = folder, cluster
        self.python = environments.build(folder / "venv", sys.executable, "-c", PINS, *requirements)

    def run(self, *command, **env):
        env = {"PATH": os.defpath, "HOME": str(self.folder), "TMPDIR": str(self.folder), **env}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def job(self, name, **connections):
        env = {f"AIRFLOW_CONN_{conn_id.upper()}": json.dumps(fields) for conn_id, fields in connections.items()}
        return self.run(self.python, shutil.copy(JOBS / name, self.folder), **env)

    def check_holds_only(self, *packages):
        listed = self.run(self.python.with_name("airflow"), "providers", "list", "--output=json")
        ours = {provider["package_name"] for provider in listed} & {environments.CIAN, environments.PROXY}
        assert ours == set(packages)
        assert len(list(self.folder.glob("venv/lib/*/site-packages/[ad]*_pro[vx]*/py.typed"))) == len(packages)
        for package in packages:
            {environments.CIAN: self.check_cian, environments.PROXY: self.check_proxy}[package]()

    def check_cian(self):
        with CianSandbox() as sandbox:
            path = self.job("collect_day.py", cian_default=sandbox.connection("111"))["path"]
            written = [json.loads(line)["id"] for line in (self.folder / path).read_text().splitlines()]
            assert written == [record["id"] for record in sandbox.reports("111", "2026-03-01")]

    def check_proxy(self):
        day = datetime(2026, 3, 1, tzinfo=timezone.utc)
        day += timedelta(days=self.cluster.api.get("dags/orders/dagRuns").json()["total_entries"])
        run_id = self.cluster.trigger("daily_orders", day)
        self.cluster.api.patch(f"dags/daily_orders/dagRuns/{run_id}", json={"state": "success"}).raise_for_status()
        assert self.job("relay_runs.py", cluster=self.cluster.connection)["created"] == 1
        proxies = self.cluster.api.get("dags/orders/dagRuns").json()["dag_runs"]
        assert run_id in [run["conf"]["source_run_id"] for run in proxies]


@pytest.fixture
def install(tmp_path_factory, cluster):
    return lambda *requirements: Installation(tmp_path_factory.mktemp("installation"), cluster, requirements)
