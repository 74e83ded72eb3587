import json
import shutil
from contextlib import closing

import pytest
from proxy.harness import Airflow, command

from quickstart import ROOT
from quickstart.environments import NEWEST


@pytest.fixture
def connect(monkeypatch):
    return lambda conn_id, fields: monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))


@pytest.fixture(scope="module")
def server(request, tmp_path_factory, require_program):
    """The server that the test module names in `SERVER`."""
    require_program("uv")
    with closing(request.module.SERVER(tmp_path_factory.mktemp("server"))) as server:
        server.open()
        yield server


@pytest.fixture
def sync_example(tmp_path, airflow_python, connect):
    """Load an example into a real Airflow, run its collector, and return that Airflow."""
    cluster = Airflow(tmp_path, airflow_python(NEWEST))

    def sync(name):
        file = shutil.copy(ROOT / "examples" / "proxy" / name, cluster.dags)
        cluster.start()
        connect("this_airflow", cluster.token_connection())
        done = command("sync", file, "--since", "1d")
        assert done.returncode == 0, done.stdout + done.stderr
        return cluster

    yield sync
    cluster.stop()
