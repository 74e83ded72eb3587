"""What a proxy run looks like, and which source runs get one."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from model.shorthand import DAY, ago, collect, day, follow

from dagrun_proxy.errors import CollectionError


def test_a_success_becomes_one_proxy_run_with_its_provenance(source, target):
    ended = ago(minutes=10)
    run_id = source.add_run(day(1), ended=ended)

    counts = collect(follow(metadata={"team": "finance"}))

    assert (counts["observed"], counts["unique"], counts["created"], counts["already_exists"]) == (1, 1, 1, 0)
    run = target.runs()[day(1)]
    digest = hashlib.sha256(b"a:2026-03-01T00:00:00+00:00").hexdigest()
    assert run["dag_run_id"] == f"dagrun_proxy__{digest[:32]}"
    assert (run["data_interval_start"], run["data_interval_end"]) == ("2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z")
    assert f"({source.url}/dags/orders/" in run["note"]
    assert run["conf"] == {
        "origin": "airflow",
        "alias": "a",
        "origin_job_id": "orders",
        "collector": None,
        "source_conn_id": "source",
        "source_run_id": run_id,
        "source_logical_date": "2026-03-01T00:00:00+00:00",
        "source_observed_at": ended.isoformat(),
        "source_data_interval_start": "2026-03-01T00:00:00+00:00",
        "source_data_interval_end": "2026-03-02T00:00:00+00:00",
        "subscription_metadata": {"team": "finance"},
        "event_metadata": {"run_type": "scheduled"},
        "synthetic": False,
        "synthesis_baseline": None,
        "mirrored_failure": False,
    }
    assert target.task_states(run) == {"done": None}


def test_a_repeat_reads_in_bulk_and_writes_nothing(source, target, wiretap):
    source.add_many([day(number) for number in range(1, 31)], lambda _: ago(minutes=5))
    assert collect()["created"] == 30
    relay = wiretap("target", target)

    counts = collect()

    assert (counts["created"], counts["already_exists"]) == (0, 30)
    paths = [request.path.partition("?")[0].removeprefix("/api/v2") for request in relay.requests]
    assert paths == [
        "/version",
        "/dags",
        "/dagWarnings",
        "/dags/~/dagRuns/list",
        "/dags/~/dagRuns/~/taskInstances/list",
    ]


def test_the_window_includes_its_start_and_excludes_its_end(source, target):
    start, end, tick = ago(hours=3), ago(hours=2), timedelta(microseconds=1)
    for number, ended in enumerate([start - tick, start, end - tick, end], 1):
        source.add_run(day(number), ended=ended)

    collect(start=start, end=end)
    assert set(target.states()) == {2, 3}
    collect(start=start, end=end, lookback_seconds=1)
    assert set(target.states()) == {1, 2, 3}
    collect(start=start, end=end, bounded_by_data_interval_end=False)
    assert set(target.states()) == {1, 2, 3, 4}


def test_the_latest_success_of_a_partition_supplies_the_conf(source, target):
    interval = (day(1), day(2))
    latest = source.add_run(day(1), ended=ago(minutes=5))
    source.add_run(day(2.5), interval=interval, kind="manual", ended=ago(minutes=20))
    source.add_run(day(2.75), "failed", interval=interval, kind="manual", ended=ago(minutes=1))

    counts = collect()

    assert (counts["observed"], counts["unique"], counts["created"]) == (2, 1, 1)
    assert target.runs()[day(1)]["conf"]["source_run_id"] == latest


@pytest.mark.parametrize("task", [None, "load"])
def test_partition_by_means_the_same_for_dags_and_tasks(source, target, task):
    source.add_run(day(2.5), interval=(day(1), day(2)), kind="manual")

    collect(
        follow(alias="a", task=task),
        follow(alias="b", task=task, partition_by="data_interval_end"),
        follow(alias="c", task=task, partition_by="logical_date"),
    )

    assert [list(target.states(alias)) for alias in "abc"] == [[1], [2], [2.5]]


def test_run_types_choose_the_runs_that_count(source, target):
    source.add_run(day(1))
    source.add_run(day(2), kind="manual")

    collect(follow(run_types=["scheduled"]))

    assert set(target.states()) == {1}


def test_a_run_marked_successful_by_hand_belongs_to_the_window_of_the_change(source, target):
    run_id = source.add_run(day(1), "failed", ended=ago(days=3))
    source.add_run(day(2), ended=ago(days=3))
    source.mark(run_id, "success")

    assert collect(start=ago(hours=2), end=ago(hours=1))["created"] == 0
    collect()

    assert set(target.states()) == {1}


def test_concurrent_collectors_make_each_run_once(source, target):
    source.add_many([day(number) for number in range(1, 13)], lambda _: ago(minutes=5))

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: collect(), range(3)))

    assert sum(counts["created"] for counts in results) == len(target.states()) == 12
    assert {counts["created"] + counts["already_exists"] for counts in results} == {12}


def test_a_create_whose_answer_is_lost_is_not_repeated(newest, wiretap):
    newest.add_run(day(1))
    faults = iter(["drop"])
    wiretap("target", newest).fault_for = lambda _, path, body: next(faults, None) if b"conf" in body else None

    assert collect()["already_exists"] == 1
    assert set(newest.states()) == {1}


def test_a_future_partition_is_held_until_its_date(source, target):
    future = ago(days=-30).replace(microsecond=0)
    source.add_run(future, interval=(future, future + DAY))

    collect()

    assert target.runs()[future]["run_after"] == f"{future:%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize("task", [None, "load"])
def test_a_run_without_a_logical_date_is_skipped_counted_and_logged(newest, caplog, task):
    run_id = newest.add_run(None, kind="manual")
    newest.add_run(day(1))

    counts = collect(follow(task=task))

    assert (counts["skipped"], counts["created"]) == (1, 1)
    assert run_id in caplog.text


def test_proxies_start_unpaused_and_a_paused_one_gets_its_runs_and_a_warning(source, target, caplog):
    assert target.call("GET", "dags/a")["is_paused"] is False
    source.add_run(day(1))
    target.call("PATCH", "dags/a", {"is_paused": True})
    try:
        assert collect()["created"] == 1
    finally:
        target.call("PATCH", "dags/a", {"is_paused": False})
    assert "a: the proxy is paused" in caplog.text


def test_every_problem_is_listed_once_all_else_is_delivered(source, target):
    source.add_run(day(1))
    source.add_run(day(-100))

    with pytest.raises(CollectionError) as failure:
        collect(
            follow(),
            follow("ordrs", "b"),
            follow(alias="c", task="lod"),
            follow(alias="unparsed"),
            follow(alias="since_2026"),
        )

    assert set(target.states()) == {1, -100}
    assert set(target.states("since_2026")) == {1}
    message = str(failure.value)
    assert "[source] b: source DAG 'ordrs' was not found on connection 'source'" in message
    assert "[source] c: source DAG 'orders' on connection 'source' has no task 'lod'. Is it 'load'?" in message
    assert "[target] unparsed: the proxy DAG was not found" in message
    assert "[target] since_2026: 2025-11-20T00:00:00+00:00: before the proxy's start_date" in message
    assert len(failure.value.problems) == 4


def test_an_alias_that_names_a_real_dag_never_runs_it(source, target):
    source.add_run(day(1))

    with pytest.raises(CollectionError, match="payments: this DAG lacks the tag 'dagrun-proxy'"):
        collect(follow(alias="payments"), follow())

    assert target.states("payments") == {}
    assert set(target.states()) == {1}


def test_a_proxy_that_is_its_own_source_is_refused_under_any_address(newest, wiretap):
    with pytest.raises(CollectionError, match="its own source"):
        collect("a")
    wiretap("source", newest)
    with pytest.raises(CollectionError, match="its own source"):
        collect("a")


def test_a_refused_run_gives_the_servers_reason_and_blocks_no_other(newest):
    newest.add_run(day(1))

    with pytest.raises(CollectionError, match=r"\[target\] b: could not create .* 422: .*reserved"):
        collect(follow(), follow(alias="b", metadata={"__type": "x"}))

    assert set(newest.states()) == {1}


@pytest.mark.full
def test_an_alias_that_two_files_define_is_refused(newest):
    newest.add_run(day(1))
    twin = newest.dags / "twin.py"
    twin.write_text("from dagrun_proxy.dags import build_proxy_dags  # an airflow dag\nbuild_proxy_dags(['c'])")
    newest.start_service("dag-processor")
    try:
        newest.wait(lambda: newest.sql("SELECT 1 FROM dag_warning WHERE dag_id = 'c'"), "the warning")
        with pytest.raises(CollectionError, match="c: Airflow warns that two files define this DAG"):
            collect(follow(alias="c"), follow())
    finally:
        newest.stop_service("dag-processor")
        twin.unlink()
        newest.airflow("dags", "reserialize")
        newest.sql("DELETE FROM dag_warning")
    assert (newest.states("c"), set(newest.states())) == ({}, {1})


def test_a_proxy_run_that_the_target_cannot_list_blocks_no_other_alias(newest, no_backoff):
    newest.add_run(day(1))
    newest.trigger("b", day(1))
    newest.sql("UPDATE dag_run SET conf = '[1]' WHERE dag_id = 'b'")

    with pytest.raises(CollectionError, match=r"\[target\] b: the runs of DAG 'b' cannot be listed") as failure:
        collect(follow(), follow(alias="b"))

    assert (len(failure.value.problems), set(newest.states())) == (1, {1})


def test_a_rerun_on_an_uneven_schedule_gets_the_end_of_its_own_interval(source, target):
    source.add_run(day(3), dag="weekdays", interval=(day(13), day(16)), kind="manual")  # a Tuesday, rerun on a Monday
    collect(follow("weekdays", partition_by="data_interval_end"))
    assert set(target.states()) == {4}
