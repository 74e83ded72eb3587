"""Marks against a real API server. Outside a task, the Variable is reached through the REST API."""

import json
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from model.shorthand import ago, collect, collector, day, follow

from dagrun_proxy.engine import collection, variables
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.errors import CollectionError

# Airflow hides Variables whose keys contain this word, and people must be able to edit marks.
DAG_ID = "proxy_collector"
KEY = CollectorTask(DAG_ID, "collect").marks_key


@pytest.fixture
def marks(newest, monkeypatch):
    def get(key, default):
        return newest.api.get(f"variables/{key}").json().get("value", default)

    def put(key, value, description=None):
        newest.api.delete(f"variables/{key}")
        newest.call("POST", "variables", {"key": key, "value": value})

    def read_or_write(**marks):
        if marks:
            entries = [{"alias": alias, "mark": mark.isoformat()} for alias, mark in marks.items()]
            put(KEY, json.dumps({"marks": entries}))
        stored = json.loads(get(KEY, None))["marks"]
        return {entry["alias"]: datetime.fromisoformat(entry["mark"]) for entry in stored}

    monkeypatch.setattr(variables, "read_variable", lambda key: get(key, None))
    monkeypatch.setattr(variables, "write_variable", put)
    return read_or_write


def run_task(*subscriptions, start=None, end=None, schedule="0 * * * *", kind="scheduled"):
    with DAG(DAG_ID, schedule=schedule):
        task = collector(*subscriptions, resync_days=0)  # a resync would hide what the marks fail to do
    bounds = {"data_interval_start": start or end, "data_interval_end": end} if end else {}
    instance = SimpleNamespace(dag_id=DAG_ID, task_id="collect", map_index=-1)
    return task.execute({"dag_run": SimpleNamespace(run_type=kind), "ti": instance, **bounds})


@pytest.mark.parametrize("schedule", ["0 * * * *", timedelta(hours=1)])
@pytest.mark.parametrize("dated", [True, False], ids=["zero-width", "dateless"])
def test_without_a_mark_or_an_interval_one_schedule_period_is_covered(newest, marks, schedule, dated):
    newest.add_run(day(1), ended=ago(minutes=62))
    newest.add_run(day(2), ended=ago(minutes=58))

    run_task(end=ago(seconds=0) if dated else None, schedule=schedule)

    assert set(newest.states()) == {2}


def test_each_alias_reaches_back_to_its_own_mark(newest, marks):
    for number in (1, 2, 3):
        newest.add_run(day(number), ended=ago(days=4 - number))
    marks(a=ago(hours=60), b=ago(hours=36))

    run_task(follow(), follow(alias="b"))

    assert (set(newest.states("a")), set(newest.states("b"))) == ({2, 3}, {3})


def test_a_mark_stays_short_of_the_moment_reading_began(marks):
    earliest = ago(minutes=5)
    run_task(start=ago(hours=1), end=ago(hours=-5))
    assert earliest <= marks()["a"] <= ago(minutes=5)


def test_a_mark_advances_only_to_the_end_of_the_window(marks):
    end = ago(hours=3)
    run_task(start=ago(hours=4), end=end)
    assert marks() == {"a": end}


def test_a_failed_alias_keeps_its_place_from_its_first_collection_while_others_advance(newest, marks):
    start, end = ago(hours=9), ago(hours=8)
    newest.add_run(day(1), ended=start)
    with pytest.raises(CollectionError):
        run_task(follow(), follow("misspelt", "b"), start=start, end=end)
    assert marks() == {"a": end, "b": start}

    run_task(follow(), follow(alias="b"))
    assert set(newest.states("b")) == {1}


def test_old_windows_backfills_and_plain_contexts_leave_a_mark_alone(marks):
    before = marks(a=ago(days=1))

    run_task(start=ago(days=9), end=ago(days=8))
    run_task(start=ago(hours=2), end=ago(hours=1), kind="backfill")
    collect()

    assert marks() == before


def test_a_proxy_that_cannot_be_deleted_yet_holds_the_mark(newest, marks, monkeypatch):
    monkeypatch.setattr(collection, "sleep", lambda seconds: None)
    run_id = newest.add_run(day(1))
    collect()
    newest.mark(run_id, "failed")
    newest.sql("UPDATE dag_run SET state = 'running' WHERE dag_id = 'a'")
    before = marks(a=ago(days=1))

    with pytest.raises(CollectionError, match="could not withdraw"):
        run_task()

    assert marks() == before
