import json
import os
import tempfile
from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest
from faults.cian_api import ScriptedCian

# Airflow reads this when it is first imported, and must not touch a developer's own home.
_airflow_home = tempfile.TemporaryDirectory(prefix="airflow-home-")
os.environ["AIRFLOW_HOME"] = _airflow_home.name


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error:::airflow_provider_cian")


def pytest_unconfigure():
    _airflow_home.cleanup()


@pytest.fixture(autouse=True)
def state_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder / f"airflow-provider-cian-{os.getuid()}"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """Lift the pace, and record the waits between retries instead of sleeping."""
    recorded = []
    monkeypatch.setattr("airflow_provider_cian.api.pace.INTERVAL_SECONDS", 0)
    monkeypatch.setattr("airflow_provider_cian.hooks.cian.sleep", recorded.append)
    return recorded


@pytest.fixture
def connect(monkeypatch):
    def connect(conn_id="cian_default", **fields):
        if not isinstance(fields.get("extra", ""), str):
            fields["extra"] = json.dumps(fields["extra"])
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps({"conn_type": "http", **fields}))

    return connect


@pytest.fixture
def cian(connect):
    """A sandbox. `cian_default` has cabinet 111 in Login and Password, and all three cabinets in Extra."""
    with ScriptedCian(buildings=3, records_per_day=6, rate_limit=None) as sandbox:
        connect(**sandbox.connection() | sandbox.connection("111"))
        yield sandbox


@pytest.fixture
def context():
    pushed = {}
    start = datetime(2026, 3, 10, 1, 2, 3, 456, tzinfo=timezone.utc)
    ti = SimpleNamespace(map_index=-1, pushed=pushed, xcom_push=lambda key, value: pushed.update({key: value}))
    return {"run_id": "manual__1", "dag_run": SimpleNamespace(start_date=start), "ti": ti}


@pytest.fixture
def run_day(cian, context, tmp_path):
    from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator

    def run(**options):
        options = {"date": "2026-03-01", "base_dir": str(tmp_path), **options}
        return CianBuilderReportsOperator(task_id="day", **options).execute(context)

    return run


@pytest.fixture
def run_range(cian, context, tmp_path):
    from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator

    def run(**options):
        options = {"date_from": "2026-03-01", "date_to": "2026-03-05", "base_dir": str(tmp_path), **options}
        return CianBuilderReportsRangeOperator(task_id="range", **options).execute(context)

    return run


@pytest.fixture
def serve(cian):
    """Make cabinet 111's first of March hold a minimal record for each set of changes."""

    def serve(*changes):
        minimal = {"id": 7, "date": "2026-03-01T10:00:00"}
        cian.set_reports("111", "2026-03-01", [minimal | change for change in changes])

    return serve


@pytest.fixture
def rows_of():
    return lambda result: [json.loads(line) for line in Path(result["path"]).read_bytes().splitlines()]
