"""Nothing is skipped between pages, and requests grow with pages alone."""

import pytest
from model.shorthand import ago, collect, day, follow
from proxy.harness import stored

from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Subscription
from dagrun_proxy.origins.airflow import AirflowOrigin
from dagrun_proxy.testing import check_origin


def days_read(page_size):
    """The successful days that the origin sees in the past hour."""
    origin = AirflowOrigin("source")
    request = FetchRunsRequest((Subscription("a", "orders"),), ObservationWindow(ago(hours=1), None), page_size)
    try:
        return {(run.logical_date - day(0)).days for run in origin.fetch_changes(request) if run.state == "success"}
    finally:
        origin.close()


def test_no_run_is_skipped_when_an_earlier_one_is_cleared_between_pages(source, wiretap):
    run_ids = [source.add_run(day(number), ended=ago(minutes=50 - number)) for number in range(1, 10)]
    pages = []

    def clear_one_per_page(method, path, body):
        if b"end_date_gte" in body:
            if pages:
                source.clear(run_ids[len(pages) - 1])
            pages.append(body)

    wiretap("source", source).fault_for = clear_one_per_page
    assert days_read(page_size=3) == set(range(1, 10))
    assert len(pages) >= 3


def test_runs_that_share_a_completion_time_are_all_read(source):
    moments = [ago(minutes=30), ago(minutes=20), ago(minutes=10)]
    source.add_many([day(number) for number in range(1, 37)], lambda number: moments[number % 3])

    assert days_read(page_size=5) == set(range(1, 37))


def test_a_listing_that_the_server_clamps_is_read_in_full(source):
    source.add_many([day(number) for number in range(1, 231)], lambda _: ago(days=9))
    source.sql("UPDATE dag_run SET updated_at = ?", stored(ago(minutes=1)))  # as if all were marked by hand

    assert days_read(page_size=1000) == set(range(1, 231))


@pytest.mark.parametrize("task", [None, "load", "each"])
def test_the_airflow_origin_passes_the_checks_for_plugins(source, task):
    tied = ago(minutes=20)
    for number, ended in enumerate([tied, tied, ago(minutes=10)], 1):
        source.add_run(day(number), ended=ended)
    source.add_run(day(4), "failed")
    origin = AirflowOrigin("source")

    runs = check_origin(origin, [follow(task=task)], ObservationWindow(ago(hours=1), ago(minutes=1)))

    origin.close()
    assert sorted(run.logical_date for run in runs) == [day(1), day(2), day(3)]


def test_requests_do_not_grow_with_subscriptions(newest, wiretap):
    for dag in ("orders", "payments", "refunds"):
        newest.add_run(day(1), dag=dag, ended=ago(hours=5))
    taps = wiretap("source", newest), wiretap("target", newest)
    kinds = [(dag, task) for dag in ("orders", "payments", "refunds") for task in (None, "load")]

    def requests_for(count):
        for tap in taps:
            tap.requests.clear()
        collect(*(follow(kinds[n % 6][0], f"many_{n}", kinds[n % 6][1]) for n in range(count)))
        return sum(len(tap.requests) for tap in taps)

    few, many = requests_for(6), requests_for(120)
    assert many <= few + 1 <= 15  # one more page of proxy DAGs


def test_one_old_partition_does_not_make_the_target_list_all_history(newest, wiretap):
    newest.add_many([day(number) for number in range(1, 41)], lambda _: ago(days=5))
    collect(start=ago(days=6))
    newest.sql("UPDATE dag_run SET end_date = ? WHERE run_id IN ('many_1', 'many_39')", stored(ago(minutes=5)))
    tap = wiretap("target", newest)

    assert collect(page_size=5)["already_exists"] == 2
    assert sum(request.path.endswith("/dagRuns/list") for request in tap.requests) == 2
