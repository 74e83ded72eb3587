"""The commands of the getting-started page, run as written in a new environment with a new Airflow home."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import httpx
import pytest
from model.shorthand import ago
from proxy.harness import documented

from quickstart import ROOT, environments
from quickstart.processes import Service, free_port, wait_until

pytestmark = pytest.mark.full

PAGE = (ROOT / "docs/proxy/getting-started.md").read_text()
# What `airflow standalone` starts. It would also serve logs on every network interface.
SERVICES = ["api-server", "dag-processor", "scheduler --skip-serve-logs", "triggerer --skip-serve-logs"]


class Terminal:
    """Runs blocks of commands one after another, keeping what they export."""

    def __init__(self, folder, url):
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
        self.home = folder / "airflow"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHON"))}
        self.env |= {
            "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
            "VIRTUAL_ENV": str(folder / "venv"),
            "UV_CONSTRAINT": str(environments.constraints(f"airflow-{environments.NEWEST}")),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(httpx.URL(url).port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
        }

    def run(self, block):
        script = 'pip() { uv pip "$@"; }\n' + block
        done = subprocess.run(["bash", "-euc", script], cwd=ROOT, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        self.env |= dict(re.findall(r"^export (\w+)=(.*)", block, re.MULTILINE))
        return done.stdout

    def has_succeeded(self, dag_id):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=30)) as database:
            return database.execute("SELECT 1 FROM dag_run WHERE dag_id = ? AND state = 'success'", [dag_id]).fetchall()


def test_a_newcomer_gets_a_released_consumer(newest, tmp_path):
    install, set_up, connect, unpause, look = re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL)
    [dag_file] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    today = ago(days=0).replace(hour=0, minute=0, second=0, microsecond=0)
    newest.add_run(today, interval=(today, today))
    producer = newest.user_with(documented("Source"), name="relay")
    url = f"http://127.0.0.1:{free_port()}"
    terminal = Terminal(tmp_path, url)

    terminal.run(install)
    terminal.run(set_up)
    with ExitStack() as stack:
        for service in SERVICES:
            stack.callback(Service(["airflow", *service.split()], tmp_path / "services.log", terminal.env).stop)
        passwords = terminal.home / re.search(r"`(simple_auth\S+)`", PAGE)[1]
        wait_until(lambda: passwords.exists() and "relay" in passwords.read_text(), "the passwords")
        terminal.env |= {
            "PRODUCER_URL": newest.url,
            "PRODUCER_PASSWORD": producer["password"],
            "LOCAL_URL": url,
            "LOCAL_PASSWORD": json.loads(passwords.read_text())["relay"],
        }
        terminal.run(connect)
        (terminal.home / "dags").mkdir(exist_ok=True)
        (terminal.home / "dags/two_clusters.py").write_text(dag_file.replace("daily_orders", "orders"))
        terminal.run(unpause)

        wait_until(lambda: terminal.has_succeeded("orders_report"), "the consumer", timeout=240)
        assert "orders ✓" in " ".join(terminal.run(look).split())
