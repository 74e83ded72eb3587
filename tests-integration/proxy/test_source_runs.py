"""Source runs that are rerun, dateless, partitioned, looping or broken."""

import pickle
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from model.shorthand import ago, collect, day, follow
from proxy.harness import DAGS, stored

from dagrun_proxy.errors import CollectionError
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, PartitionRange, Subscription
from dagrun_proxy.origins.airflow import AirflowOrigin
from quickstart.environments import NEWEST

FRAGILE = "from airflow.sdk import DAG, task\nwith DAG('fragile'):\n    task(lambda: 1, task_id='load')()\n"
DAG_OR_TASK = pytest.mark.parametrize("task", [None, "load"])


@pytest.fixture(scope="module")
def more_dags(cluster_on):
    cluster = cluster_on(NEWEST)
    shutil.copy(DAGS / "partitioned.py", cluster.dags)
    (cluster.dags / "fragile.py").write_text(FRAGILE)
    cluster.airflow("dags", "reserialize")
    yield
    (cluster.dags / "fragile.py").unlink()


@pytest.fixture
def origin():
    origin = AirflowOrigin("source")
    yield origin
    origin.close()


def subscription(job="orders", task=None, **more):
    return Subscription("a", job, origin_options={"task_id": task} if task else {}, **more)


def changes(origin, followed):
    return list(origin.fetch_changes(FetchRunsRequest((followed,), ObservationWindow(ago(hours=1), None), 100)))


def finish(cluster, run_id, state="success", ended=None):
    ended = stored(ended or ago(minutes=5))
    for table in ("dag_run", "task_instance"):
        update = f"UPDATE {table} SET state = ?, end_date = ?, updated_at = ? WHERE run_id = ?"
        cluster.sql(update, state, ended, ended, run_id)
    return run_id


def add_partition(cluster, number, state="success", ended=None):
    run_id = cluster.trigger("partitioned", partition_key=f"{day(number):%Y-%m-%d}")
    return finish(cluster, run_id, state, ended)


def add_due(cluster, moment, state="success", ended=None):
    """Add a run that was launched at this moment. On Airflow 3 it has no logical date."""
    if cluster.is_airflow_2:
        return cluster.add_run(moment, state, kind="manual", ended=ended)
    run_id = cluster.add_run(None, state, kind="manual", ended=ended)
    cluster.sql("UPDATE dag_run SET run_after = ? WHERE run_id = ?", stored(moment), run_id)
    return run_id


def test_a_rerun_from_the_command_line_releases_its_own_date_and_not_yesterday(newest, origin):
    yesterday = ago(days=1).replace(hour=0, minute=0, second=0, microsecond=0)
    newest.add_run(yesterday, "failed")
    newest.airflow("dags", "trigger", "orders", "--logical-date", day(2).isoformat(), "--run-id", "rerun")
    finish(newest, "rerun")
    assert datetime.fromisoformat(newest.runs("orders")[day(2)]["data_interval_start"]) >= yesterday

    collect(follow(), follow(alias="b", task="load", partition_by="data_interval_end"))

    assert (set(newest.states("a")), set(newest.states("b"))) == ({2}, {3})
    for partition_by, date in [("data_interval_start", day(2)), ("data_interval_end", day(3))]:
        found = origin.fetch_partitions([PartitionRange(subscription(partition_by=partition_by), date, date)], 100)
        assert [run.source_run_id for run in found] == ["rerun"]


@DAG_OR_TASK
def test_a_partitioned_run_is_released_and_withdrawn_at_its_partition_date(more_dags, newest, task):
    add_partition(newest, 1, ended=ago(days=20))
    cleared = add_partition(newest, 2, ended=ago(days=20))
    add_partition(newest, 3, "failed")
    collect(follow("partitioned", task=task), start=ago(days=30))
    assert set(newest.states()) == {1, 2}

    add_partition(newest, 1, "failed")  # its earlier success, long before the window, still counts
    newest.clear(cleared, dag="partitioned")
    collect(follow("partitioned", task=task))

    assert set(newest.states()) == {1}


@DAG_OR_TASK
@pytest.mark.parametrize("key", ["2026-03-01|7", "2026-03-01/eu", "2026-03-01/17"])
def test_a_compound_key_releases_nothing(more_dags, newest, origin, task, key):
    newest.sql("UPDATE dag_run SET partition_key = ? WHERE run_id = ?", key, add_partition(newest, 1))

    [event] = changes(origin, subscription("partitioned", task))

    assert (event.state, event.logical_date, event.metadata["partition_key"]) == ("success", None, key)


@DAG_OR_TASK
def test_runs_without_a_date_go_by_run_after_and_follow_changes_by_hand(source, target, task):
    followed = follow(task=task, partition_by="run_after", align={"cron": "0 0 * * *", "timezone": "UTC"})
    states = {1: "success", 2: "success", 3: "failed", 4: "success"}
    runs = {n: add_due(source, day(n) + timedelta(hours=23), state, ago(days=20)) for n, state in states.items()}
    collect(followed, start=ago(days=30))
    assert set(target.states()) == {1, 2, 4}

    source.clear(runs[1])
    source.mark(runs[2], "failed", task=task)
    source.mark(runs[3], "success", task=task)
    collect(followed)

    assert set(target.states()) == {3, 4}


def test_a_scheduled_run_is_due_at_the_end_of_its_interval(source, origin):
    run_id = source.add_run(day(1))
    if not source.is_airflow_2:
        source.sql("UPDATE dag_run SET run_after = data_interval_end")

    wanted = PartitionRange(subscription(partition_by="run_after"), day(2), day(2))

    assert [(run.source_run_id, run.run_after) for run in origin.fetch_partitions([wanted], 9)] == [(run_id, day(2))]


@DAG_OR_TASK
def test_a_backfilled_run_also_counts_under_the_type_in_its_id(source, target, task):
    for number, prefix in enumerate(["scheduled", "backfill"], 1):
        run_id = source.add_run(day(number), kind="backfill")
        # Only the scheduler may make a run with such an id. Foreign keys are off in this connection.
        with closing(sqlite3.connect(source.home / "airflow.db", timeout=30)) as database, database:
            for table in ("dag_run", "task_instance"):
                database.execute(f"UPDATE {table} SET run_id = ? WHERE run_id = ?", (f"{prefix}__{number}", run_id))

    collect(follow(task=task, run_types=["scheduled"]), follow(alias="b", task=task, run_types=["backfill"]))

    assert (set(target.states("a")), set(target.states("b"))) == ({1}, {1, 2})


@pytest.mark.parametrize("run_state", ["running", "failed"])
def test_a_task_marked_successful_without_an_end_date_is_delivered(source, target, run_state):
    source.add_run(day(1), run_state, ended=ago(days=20))
    update = "UPDATE task_instance SET state = 'success', end_date = NULL, updated_at = ? WHERE task_id = 'load'"
    source.sql(update, stored(ago(minutes=10)))

    assert collect(follow(task="load"), end=ago(minutes=20))["created"] == 0
    assert collect(follow(task="load"), end=ago(minutes=5))["created"] == 1


def test_a_task_in_a_loop_succeeds_only_when_the_loop_has_ended(more_dags, newest):
    newest.trigger("looping", day(1))
    update = "UPDATE task_instance SET state = 'success', end_date = ?1, updated_at = ?1 WHERE task_id LIKE ?2"
    followed = follow("looping", task="refine.load")

    newest.sql(update, stored(ago(hours=5)), "refine.load")
    assert collect(followed, start=ago(hours=6))["created"] == 0

    newest.sql(update, stored(ago(minutes=5)), "%gate")
    assert collect(followed)["created"] == 1


@pytest.mark.full
def test_every_pass_of_a_real_loop_counts(more_dags, newest):
    newest.airflow("dags", "test", "looping", day(1).isoformat())
    passes = newest.sql("SELECT id FROM task_instance WHERE task_id = 'refine.load' AND state = 'success'")
    followed = follow("looping", task="refine.load")
    assert len(passes) == 3
    counts = collect(followed, page_size=2)
    assert (counts["observed"], counts["created"]) == (1, 1)

    newest.sql("UPDATE task_instance SET state = 'failed' WHERE id = ?", passes[1]["id"])

    assert collect(followed)["withdrawn"] == 1


def spoil(cluster, run_id):
    """Give a run a conf that its server cannot list."""
    conf = pickle.dumps({"rate": float("nan")}) if cluster.is_airflow_2 else "[1]"
    cluster.sql("UPDATE dag_run SET conf = ? WHERE run_id = ?", conf, run_id)


def test_a_run_that_cannot_be_listed_blocks_only_its_own_dag(source, target, no_backoff):
    source.add_run(day(1))
    spoil(source, source.add_run(day(1), dag="payments"))

    with pytest.raises(CollectionError, match="runs of DAG 'payments' cannot be listed") as failure:
        collect(follow(), follow("payments", "b"), follow(alias="c", task="load"))

    assert {problem.alias for problem in failure.value.problems} == {"b"}
    assert (set(target.states("a")), set(target.states("c"))) == ({1}, {1})


def test_a_bad_run_of_a_dag_that_nobody_follows_blocks_nothing(source, target, no_backoff):
    for dag in ("orders", "refunds"):
        run_id = source.add_run(day(1), dag=dag, ended=ago(days=20))
    spoil(source, run_id)
    source.sql("UPDATE dag_run SET updated_at = ?", stored(ago(minutes=1)))  # as if both were marked by hand

    assert collect()["created"] == 1


def test_a_broken_source_dag_is_delivered_and_its_import_error_named(more_dags, newest, origin):
    finish(newest, newest.trigger("fragile", day(1)))
    (newest.dags / "fragile.py").write_text(f"import no_such_library\n{FRAGILE}")
    newest.airflow("dags", "reserialize")

    [problem] = origin.check_subscriptions([subscription("fragile")])

    assert "fragile.py has an import error: ModuleNotFoundError: No module named 'no_such_library'" in problem.reason
    for task in (None, "load"):
        [event] = changes(origin, subscription("fragile", task))
        assert (event.logical_date, event.state) == (day(1), "success")


def test_paused_dags_are_named(source, origin):
    assert origin.paused_jobs([subscription(job) for job in ("orders", "live", "nothing")]) == {"orders"}
