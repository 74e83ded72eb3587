import json
import os
import tempfile

import pytest

# Before Airflow is imported, which writes to its home.
_home = tempfile.TemporaryDirectory(prefix="airflow-")
os.environ["AIRFLOW_HOME"] = _home.name


@pytest.fixture
def connect(monkeypatch):
    def connect(conn_id, extra=None, **fields):
        fields = {"conn_type": "http", "host": "airflow.test", "extra": json.dumps(extra or {}), **fields}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))

    return connect
