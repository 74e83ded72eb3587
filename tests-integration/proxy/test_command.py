"""`dagrun-proxy status` and `sync`, run as a person runs them, with connections in the metadata database."""

import json

import pytest
from model.shorthand import ago, collect, day, follow
from proxy.harness import command

DAG_FILE = """
from dagrun_proxy.dags import build_relay_dags

print("a DAG file may print")
build_relay_dags("relay", conn_id="saved_source", target_conn_id="saved_target", subscriptions={subscriptions!r})
"""


@pytest.fixture
def run(source, target, tmp_path):
    target.sql("DELETE FROM connection")
    target.add_connection("saved_source", **source.connection)
    target.add_connection("saved_target", **target.connection)

    def run(name, *arguments, subscriptions=None):
        file = tmp_path / "relay.py"
        file.write_text(DAG_FILE.format(subscriptions=subscriptions or [follow(), follow("payments", "b")]))
        return command(name, file, *arguments, env=target.env | {"COLUMNS": "120"}, python=target.python)

    return run


def test_status_says_why_each_partition_waits_and_changes_nothing(run, source, target, connect):
    source.add_run(day(1))
    revoked = source.add_run(day(2))
    connect("saved_source", source.token_connection())
    collect(conn_id="saved_source")
    target.sql("UPDATE dag_run SET state = 'success' WHERE dag_id = 'a'")
    source.mark(revoked, "failed")
    failed = source.add_run(day(3), "failed")
    source.add_run(day(4), "running")
    source.add_run(day(5))
    source.add_run(day(2), dag="payments")
    before = target.runs()

    while_paused = run("status")
    source.sql("UPDATE dag SET is_paused = 0 WHERE dag_id = 'orders'")
    grid, as_json = run("status"), run("status", "--json")
    source.sql("UPDATE dag SET is_paused = 1 WHERE dag_id = 'orders'")

    assert (while_paused.returncode, "upstream is paused: unpause it" in while_paused.stdout) == (1, True)
    assert (grid.returncode, as_json.returncode) == (0, 0), grid.stderr
    lines = [" ".join(line.split()) for line in grid.stdout.splitlines()]
    assert {"UTC Mar 01 Mar 02 Mar 03 Mar 04 Mar 05", "a ✓ ! ✗ … →", "b · → · · ·"} <= set(lines), grid.stdout
    assert f"✗ a Mar 03 00:00 upstream run {failed} failed" in lines
    [collector] = json.loads(as_json.stdout)["collectors"]
    statuses = [cell["status"] for cell in collector["partitions"] if cell["alias"] == "a"]
    assert statuses == ["released", "stuck", "failed", "running", "pending"]
    assert target.runs() == before


def test_status_fails_on_a_problem(run):
    done = run("status", subscriptions=[follow("ordrs")])

    assert done.returncode == 1
    assert "[source] a: source DAG 'ordrs' was not found" in done.stdout


def test_sync_loads_the_chosen_history_and_moves_no_mark(run, source, target):
    for number, age in enumerate([40, 20, 1], 1):
        source.add_run(day(number), ended=ago(days=age))
    source.add_run(day(1), dag="payments", ended=ago(days=20))
    arguments = "--since", f"{ago(days=30):%Y-%m-%d}", "--until", "10d", "--alias", "a"

    dry = run("sync", *arguments, "--dry-run")
    assert "create     a  2026-03-02T00:00:00+00:00" in dry.stdout, dry.stderr
    assert target.states() == {}

    done = run("sync", *arguments)
    assert (done.returncode, set(target.states("a")), target.states("b")) == (0, {2}, {})
    assert "1 created" in done.stdout
    assert target.sql("SELECT key FROM variable") == []
