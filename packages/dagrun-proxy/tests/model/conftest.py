import json
import sqlite3
from contextlib import closing

import pytest
from model.world import World


@pytest.fixture
def world():
    with World() as world:
        world.source.add_dag("orders", {"load": [-1]})
        world.target.add_dag("a", {"done": [-1]}, ["dagrun-proxy"])
        yield world


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_HISTORY", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "db")}))
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as database:
        database.execute("CREATE TABLE log (job text COLLATE NOCASE, day text, done, state text)")
        yield database
