"""Every example is parsed by a real Airflow, and its collectors deliver."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg2
import pytest
from model.shorthand import ago, day
from proxy.harness import command

from quickstart.environments import NEWEST

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "proxy"
DELIVERS = {
    "two_clusters.py": {"daily_orders": {1}},
    "start_consumers.py": {"orders.announced": {1}},
    "one_cluster.py": {"orders.extracted": {1}, "orders.loaded": {1}},
    "airflow_2_to_3.py": {"payments.ready": {2}},
    "sql_history.py": {"ledger.closed": {1}, "rates.loaded": {2}},
    "synthesis.py": {"refunds.daily": {1, 2, 3}},
    "interval_collector.py": {"orders.daily": {1}},
    "third_party_origin.py": {"nightly_backup": {1}},
}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory, require_program):
    folder = tmp_path_factory.mktemp("plugin")
    install = [require_program("uv"), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", folder, EXAMPLES / "origin_plugin"], check=True)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def cluster(cluster_on, plugin):
    cluster = cluster_on(NEWEST)
    before = cluster.sql("SELECT dag_id FROM dag")
    copies = [Path(shutil.copy(file, cluster.dags)) for file in EXAMPLES.glob("*.py")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(cluster.env, "PYTHONPATH", plugin["PYTHONPATH"])
        cluster.airflow("dags", "reserialize")
    yield cluster
    cluster.wipe()
    for copy in copies:
        copy.unlink()
    for row in cluster.sql("SELECT dag_id FROM dag"):
        if row not in before:
            cluster.call("DELETE", f"dags/{row['dag_id']}")


@pytest.fixture(scope="module")
def history_table(postgres):
    with psycopg2.connect(url := postgres.create_database("batch")) as database, database.cursor() as cursor:
        cursor.execute("""
            CREATE SCHEMA ops;
            CREATE TABLE ops.job_history (id serial, job text, business_day date, finished_at timestamp, outcome text);
            INSERT INTO ops.job_history (job, business_day, finished_at, outcome) VALUES
                ('GL CLOSE', '2026-03-01', now(), 'OK'), ('GL CLOSE', '2026-03-02', now(), 'ABEND'),
                ('FX RATES', '2026-03-02', now(), 'ABEND')""")
    database.close()
    return url


def test_no_example_is_left_out():
    with_their_own_servers = {"dagster_dag.py", "prefect_dag.py"}  # run in tests-integration/schedulers
    assert {file.name for file in EXAMPLES.glob("*.py")} == set(DELIVERS) | with_their_own_servers


def test_the_readme_shows_the_two_cluster_example():
    [shown] = re.findall(r"```python\n(.*?)```", (ROOT / "packages/dagrun-proxy/README.md").read_text(), re.S)
    assert (EXAMPLES / "two_clusters.py").read_text().endswith(shown)


@pytest.mark.parametrize("name", [name for name in DELIVERS if name != "two_clusters.py"])
def test_an_example_delivers(name, cluster, plugin, history_table, tmp_path, connect, monkeypatch):
    cluster.wipe()
    for dag, number in [("orders", 1), ("payments", 1), ("refunds", 1), ("refunds", 3)]:
        cluster.add_run(day(number), dag=dag)
    for conn_id in ("producer_airflow", "legacy_airflow", "this_airflow"):
        connect(conn_id, cluster.token_connection())
    monkeypatch.setenv("AIRFLOW_CONN_BATCH_DATABASE", history_table)
    entry = {"job": "nightly_backup", "id": "1", "date": day(1).isoformat(), "finished": ago(hours=1).isoformat()}
    (tmp_path / "log").write_text(json.dumps(entry))
    connect("cron_log", {"conn_type": "generic", "host": str(tmp_path / "log")})

    done = command("sync", EXAMPLES / name, "--since", "1d", env=os.environ | plugin)

    assert done.returncode == 0, done.stdout + done.stderr
    assert {alias: set(cluster.states(alias)) for alias in DELIVERS[name]} == DELIVERS[name]


@pytest.mark.full
def test_the_two_cluster_example_delivers(cluster, cluster_on, connect):
    producer = cluster_on("3.1")
    source = (producer.dags / "sources.py").read_text().replace('"orders", "payments", "refunds"', '"daily_orders",')
    (file := producer.dags / "daily_orders.py").write_text(source.partition('with DAG("weekdays"')[0])
    producer.airflow("dags", "reserialize")
    file.unlink()
    producer.add_run(day(1), dag="daily_orders")
    connect("producer_airflow", producer.connection)
    connect("this_airflow", cluster.connection)

    done = command("sync", EXAMPLES / "two_clusters.py", "--since", "1d")

    assert done.returncode == 0, done.stdout + done.stderr
    assert set(cluster.states("daily_orders")) == {1}


def test_the_two_cluster_example_parses(cluster):
    assert cluster.call("GET", "importErrors")["import_errors"] == []
    for dag_id in ("producer_relay", "daily_orders", "orders_report"):
        assert cluster.call("GET", f"dags/{dag_id}")["fileloc"].endswith("two_clusters.py")


def test_the_plugins_own_test_passes(plugin):
    test = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLES / "origin_plugin"]
    done = subprocess.run(test, env=os.environ | plugin, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
