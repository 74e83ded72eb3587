"""Real schedulers on both sides, and stock sensors."""

import json
import shutil
import time
from datetime import datetime

import pytest
from model.shorthand import ago, collect, day
from proxy.harness import DAGS, stored

from quickstart.processes import wait_until

PATIENT, STRICT = ("patient_plain", "patient_deferrable"), ("strict_plain", "strict_deferrable")
BUSY = "SELECT 1 FROM task_instance WHERE dag_id = 'on_cron' AND state IN ('queued', 'running')"


@pytest.fixture(scope="module")
def running(pair):
    source, target = pair
    for cluster in pair:
        cluster.wipe()  # before the parse, which works out each DAG's next run from its last one
    shutil.copy(DAGS / "scheduled.py", target.dags)
    target.airflow("dags", "reserialize")
    target.sql("DELETE FROM connection")
    target.sql("DELETE FROM asset_event")
    target.add_connection("saved_source", **source.connection)
    target.add_connection("saved_target", **target.connection)
    services = {(target, "scheduler"), (target, "triggerer"), (source, "scheduler")}
    for cluster, name in services:
        cluster.start_service(name)
    yield pair
    for cluster, name in services:
        cluster.stop_service(name)
    (target.dags / "scheduled.py").unlink()


def test_consumers_follow_an_upstream_that_succeeds_is_cleared_fails_and_succeeds(running):
    source, target = running
    verdict = source.home / "verdict"
    # The database itself records every state that a mirrored failure's run or task ever has.
    target.sql("CREATE TABLE IF NOT EXISTS seen (state)")
    target.sql("DELETE FROM seen")
    for table in ("dag_run", "task_instance"):
        target.sql(
            f"CREATE TRIGGER IF NOT EXISTS watch_{table} AFTER UPDATE ON {table} WHEN NEW.dag_id = 'live_proxy' "
            "BEGIN INSERT INTO seen VALUES (NEW.state); END"
        )

    def upstream_will(outcome):
        verdict.with_suffix(".new").write_text(outcome)
        verdict.with_suffix(".new").replace(verdict)

    def run_collector():
        assert target.wait_for_run("by_hand", target.trigger("by_hand")) == "success"

    def start_consumer():
        return {"dag_id": "consumer", "dag_run_id": target.trigger("consumer", ago(seconds=1))}

    def expect(consumer, **states):
        wait_until(lambda: states.items() <= target.task_states(consumer).items(), f"the sensors to be {states}", 90)

    waiting = {"patient_plain": "running", "patient_deferrable": "deferred"}
    all_released = dict.fromkeys(PATIENT + STRICT, "success")

    upstream_will("succeed")
    upstream = source.trigger("live", day(1))
    assert source.wait_for_run("live", upstream) == "success"
    run_collector()
    expect(start_consumer(), **all_released)

    verdict.unlink()
    source.clear(upstream, dag="live")
    run_collector()
    assert target.runs("live_proxy") == {}
    started_while_cleared = start_consumer()
    expect(started_while_cleared, **waiting, strict_plain="running", strict_deferrable="deferred")

    target.sql("DELETE FROM seen")
    upstream_will("fail")
    assert source.wait_for_run("live", upstream) == "failed"
    run_collector()
    expect(started_while_cleared, **waiting, **dict.fromkeys(STRICT, "failed"))
    started_while_failed = start_consumer()
    expect(started_while_failed, **waiting, **dict.fromkeys(STRICT, "failed"))
    seen = {row["state"] for row in target.sql("SELECT state FROM seen")}
    assert "failed" in seen
    assert not seen & {"running", "success"}

    upstream_will("succeed")
    source.clear(upstream, dag="live")
    assert source.wait_for_run("live", upstream) == "success"
    run_collector()
    for consumer in (started_while_cleared, started_while_failed):
        expect(consumer, **dict.fromkeys(PATIENT, "success"))
    expect(start_consumer(), **all_released)


def test_a_plain_cron_collector_paused_over_several_periods_loses_nothing(running):
    source, target = running

    def run_once_more():
        unpaused = ago(seconds=0)
        target.call("PATCH", "dags/on_cron", {"is_paused": False})

        def outcomes():
            return {run["state"] for date, run in target.runs("on_cron").items() if date > unpaused}

        assert wait_until(lambda: outcomes() & {"success", "failed"}, "a collection") == {"success"}
        target.call("PATCH", "dags/on_cron", {"is_paused": True})
        wait_until(lambda: not target.sql(BUSY), "the collector to rest")

    run_once_more()
    variables = {each["description"]: each["value"] for each in target.call("GET", "variables")["variables"]}
    [entry] = json.loads(variables["dagrun-proxy marks of on_cron:collect"])["marks"]
    assert entry["alias"] == "cron_proxy"
    assert datetime.fromisoformat(entry["mark"]) < ago(minutes=5)
    for number in (1, 2, 3):
        source.add_run(day(number), dag="refunds", ended=ago(seconds=0))
        time.sleep(3.1)
    assert target.states("cron_proxy") == {}

    run_once_more()

    wait_until(lambda: target.states("cron_proxy") == dict.fromkeys((1, 2, 3), "success"), "three green proxies", 60)
    assert target.task_states(target.runs("cron_proxy")[day(1)]) == {"done": "success"}


def test_a_watching_collector_releases_announces_and_survives_a_lost_trigger(running):
    source, target = running

    def collector_task():
        rows = target.sql("SELECT run_id, state FROM task_instance WHERE dag_id = 'watching'")
        return rows[0] if len(rows) == 1 else {}

    def until_deferred():
        wait_until(lambda: collector_task().get("state") == "deferred", "the collector to watch")

    def until_proxies_are(*days):
        wait_until(lambda: target.states("watched_proxy") == dict.fromkeys(days, "success"), f"green proxies {days}")

    history = source.add_run(day(1), dag="payments", ended=ago(hours=2))
    target.call("PATCH", "dags/watching", {"is_paused": False})
    until_deferred()
    news = source.add_run(day(2), dag="payments", ended=ago(seconds=0))
    until_proxies_are(1, 2)

    started = "SELECT run_type, state FROM dag_run WHERE dag_id = 'started_by_asset'"
    wait_until(lambda: target.sql(started) == [{"run_type": "asset_triggered", "state": "success"}], "the consumer")
    # Only now, since Airflow 3.1 cannot list an event whose consumer has not started.
    [event] = target.call("GET", "assets/events")["asset_events"]
    assert (event["name"], event["extra"]["partition"]) == ("payments", day(2).isoformat())
    assert event["extra"]["source_run_id"] == news

    # That consumer's run has no date, and is itself a source for sensors that line up with its day.
    assert target.wait_for_run("aligning", target.trigger("aligning")) == "success"
    assert target.wait_for_run("lined_up", target.trigger("lined_up", ago(seconds=1))) == "success"

    source.clear(history, dag="payments")
    until_proxies_are(2)

    until_deferred()
    target.sql("UPDATE task_instance SET trigger_timeout = ? WHERE dag_id = 'watching'", stored(ago(minutes=1)))
    assert target.wait_for_run("watching", collector_task()["run_id"]) == "success"
    target.call("PATCH", "dags/watching", {"is_paused": True})


def test_the_scheduler_completes_a_run_whose_skipped_task_was_repaired(running, connect):
    source, target = running
    connect("source", source.token_connection())
    connect("target", target.token_connection())
    source.add_run(day(1))
    collect()
    wait_until(lambda: target.states() == {1: "success"}, "a green proxy")
    target.sql("UPDATE task_instance SET state = 'skipped' WHERE dag_id = 'a'")

    assert collect()["repaired"] == 1
    wait_until(lambda: target.task_states(target.runs()[day(1)]) == {"done": "success"}, "a green task")
    wait_until(lambda: target.states() == {1: "success"}, "a green proxy")
    assert collect()["repaired"] == 0


@pytest.mark.full
def test_airflow_dags_test_collects_once(running):
    _, target = running
    output = target.airflow("dags", "test", "watching")
    [task] = target.sql("SELECT state FROM task_instance WHERE dag_id = 'watching' AND run_id LIKE 'manual%'")
    assert task == {"state": "success"}
    if not target.version.startswith("3.1."):  # whose test runs do not print a task's own log
        assert "Not watching, so new runs wait for the next collection: this is a test run" in output
