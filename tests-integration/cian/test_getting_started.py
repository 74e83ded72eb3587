"""The commands of the getting-started page, run as written in a new environment with a new home."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import openpyxl
import pytest

from quickstart import ROOT, environments
from quickstart.processes import Service, free_port, wait_until

pytestmark = pytest.mark.full

PAGE = (ROOT / "docs/cian/getting-started.md").read_text()
# What a run needs of `airflow standalone`, which would also serve logs on every network interface.
SERVICES = ["api-server", "dag-processor", "scheduler --skip-serve-logs"]


def new_environment(folder):
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    port = free_port()
    return {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHON"))} | {
        "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
        "VIRTUAL_ENV": str(folder / "venv"),
        "UV_CONSTRAINT": str(environments.constraints(f"airflow-{environments.NEWEST}")),
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",  # On a busy machine the API's first answer is slow.
    }


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


def test_a_newcomer_gets_a_workbook_and_a_month_of_files(tmp_path):
    blocks = re.findall(r"```console\n(.*?)```", PAGE.replace("8090", str(free_port())), re.DOTALL)
    install, sandbox, export, migrate, connect, unpause, look = blocks
    env = new_environment(tmp_path)

    def run(block):
        script = 'pip() { uv pip "$@"; }\n' + block
        done = subprocess.run(["bash", "-euc", script], cwd=ROOT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        env.update(re.findall(r"^export (\w+)=(.*)", block, re.MULTILINE))
        return done.stdout

    run(install)
    env["HOME"] = str(tmp_path)
    with ExitStack() as stack:
        server = Service(["bash", "-c", f'cd "$0"; {sandbox}', ROOT], tmp_path / "sandbox.log", env)
        stack.callback(server.stop)
        wait_until(server.log.read_text, "the sandbox")
        assert "280 records" in run(export)
        assert 281 in [sheet.max_row for sheet in openpyxl.load_workbook(tmp_path / "cian/week.xlsx")]

        run(migrate)
        assert "ok      Connection 'cian_default', cabinet '111'" in run(connect)
        for service in SERVICES:
            stack.callback(Service(["airflow", *service.split()], tmp_path / "services.log", env).stop)
        wait_until(lambda: answers(f"{env['AIRFLOW__API__BASE_URL']}/api/v2/version"), "Airflow to be ready")
        run(unpause)
        wait_until(lambda: len(list(tmp_path.glob("cian/111/*/*.json"))) >= 30, "a month of files", timeout=240)
        assert run(look).count(".json") >= 30
