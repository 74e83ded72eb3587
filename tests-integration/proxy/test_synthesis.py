"""Gaps are filled only where the source has nothing."""

import pytest
from model.shorthand import ago, collect, day, follow, synthesize

from dagrun_proxy.errors import CollectionError


def synthetic_days(target):
    return {(date - day(0)).days for date, run in target.runs().items() if run["conf"].get("synthetic")}


def test_the_first_partition_is_simply_delivered_and_later_gaps_are_filled(source, target):
    run_ids = [source.add_run(day(number)) for number in (3, 6, 7, 9)]

    counts = collect(follow(**synthesize(most=2)))

    assert (counts["created"], counts["synthetic_created"]) == (7, 3)
    assert synthetic_days(target) == {4, 5, 8}
    run = target.runs()[day(5)]
    assert (run["conf"]["synthesis_baseline"], run["conf"]["source_run_id"]) == (day(3).isoformat(), run_ids[1])
    assert run["data_interval_end"] == "2026-03-06T00:00:00Z"
    assert collect(follow(**synthesize(most=2)))["created"] == 0


@pytest.mark.parametrize("task", [None, "load"])
def test_only_absent_partitions_are_synthesised_whatever_the_window_or_run_types(source, target, task):
    subscription = follow(task=task, run_types=["scheduled"], **synthesize(most=1))
    source.add_run(day(1))
    collect(subscription)
    source.add_run(day(2), "failed", ended=ago(days=50))
    source.add_run(day(3), "queued")
    source.add_run(day(5.5), "failed", interval=(day(4), day(5)), kind="manual", ended=ago(days=50))
    source.add_run(day(6), ended=ago(days=50))
    source.add_run(day(7))

    collect(subscription, start=ago(minutes=45))

    assert set(target.states()) == {1, 5, 6, 7}
    assert synthetic_days(target) == {5}


def test_a_gap_above_the_limit_is_reported_and_a_retry_with_a_higher_limit_fills_it(source, target):
    source.add_run(day(1), ended=ago(days=2))
    collect(start=ago(days=3))
    source.add_run(day(12))

    with pytest.raises(CollectionError, match="more than 7 partitions are missing between 2026-03-01"):
        collect(follow(**synthesize()))
    assert set(target.states()) == {1, 12}

    assert collect(follow(**synthesize(most=10)))["synthetic_created"] == 10


def test_an_off_schedule_run_is_delivered_and_bounds_no_gap(source, target):
    for date in (day(1), day(2.5)):
        source.add_run(date, ended=ago(days=2))
    assert collect(follow(**synthesize()), start=ago(days=3))["synthetic_created"] == 0
    source.add_run(day(4))

    collect(follow(**synthesize()))

    assert set(target.states()) == {1, 2, 2.5, 3, 4}


def test_a_synthetic_run_is_withdrawn_by_its_own_partition_not_its_neighbours(source, target):
    source.add_run(day(1))
    neighbour = source.add_run(day(4))
    collect(follow(**synthesize()))
    source.clear(neighbour)
    source.add_run(day(2), "failed")

    collect(follow(**synthesize()))

    assert set(target.states()) == {1, 3}


def test_a_gap_cut_short_by_a_failure_is_completed(newest, wiretap, no_backoff):
    for number in (1, 6):
        newest.add_run(day(number), ended=ago(days=6 - number, minutes=5))
    collect(start=ago(days=9), end=ago(days=1))
    tap = wiretap("target", newest)
    tap.fault_for = lambda method, path, body: "500" if b'"logical_date":"2026-03-03' in body else None
    with pytest.raises(CollectionError, match="could not synthesise 2026-03-03"):
        collect(follow(**synthesize()))

    tap.fault_for = lambda *request: None
    collect(follow(**synthesize()))

    assert synthetic_days(newest) == {2, 3, 4, 5}
