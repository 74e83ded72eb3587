"""Real schedulers on both sides, and stock sensors."""

import json
import shutil
import time
from datetime import datetime

import pytest
from model.shorthand import ago, day
from proxy.harness import DAGS

from quickstart.processes import wait_until

PATIENT, STRICT = ("patient_plain", "patient_deferrable"), ("strict_plain", "strict_deferrable")
BUSY = "SELECT 1 FROM task_instance WHERE dag_id = 'on_cron' AND state IN ('queued', 'running')"


@pytest.fixture(scope="module")
def running(pair):
    source, target = pair
    shutil.copy(DAGS / "scheduled.py", target.dags)
    target.airflow("dags", "reserialize")
    target.sql("DELETE FROM connection")
    target.add_connection("saved_source", **source.connection)
    target.add_connection("saved_target", **target.connection)
    services = {(target, "scheduler"), (target, "triggerer"), (source, "scheduler")}
    for cluster in pair:
        cluster.wipe()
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

    def collect():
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
    collect()
    expect(start_consumer(), **all_released)

    verdict.unlink()
    source.clear(upstream, dag="live")
    collect()
    assert target.runs("live_proxy") == {}
    started_while_cleared = start_consumer()
    expect(started_while_cleared, **waiting, strict_plain="running", strict_deferrable="deferred")

    target.sql("DELETE FROM seen")
    upstream_will("fail")
    assert source.wait_for_run("live", upstream) == "failed"
    collect()
    expect(started_while_cleared, **waiting, **dict.fromkeys(STRICT, "failed"))
    started_while_failed = start_consumer()
    expect(started_while_failed, **waiting, **dict.fromkeys(STRICT, "failed"))
    seen = {row["state"] for row in target.sql("SELECT state FROM seen")}
    assert "failed" in seen
    assert not seen & {"running", "success"}

    upstream_will("succeed")
    source.clear(upstream, dag="live")
    assert source.wait_for_run("live", upstream) == "success"
    collect()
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
