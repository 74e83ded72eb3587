"""Settings as people type or paste them give the clean result, or a message that names the cause."""

import json
import os
from unittest import mock

import pytest
from model.shorthand import DAY, collect, day, follow, synthesize
from model.world import World

from dagrun_proxy._values import parse_time
from dagrun_proxy.errors import CollectionError


def delivered(host="source.invalid", extra=None, job="orders", alias="a", task=None, **policy):
    """Collect the first and third of March, and return the days that the target then holds."""
    connection = {"conn_type": "http", "host": host, "extra": {"trust_env": False, **(extra or {})}}
    with World() as world, mock.patch.dict(os.environ, AIRFLOW_CONN_SOURCE=json.dumps(connection)):
        for name in ("orders", "заказы", "2026"):
            world.source.add_dag(name, {"load": [-1]})
            for date in (day(1), day(3)):
                run = world.source.create(name, str(date), date, (date, date + DAY))
                for row in (*run.tasks, run):
                    world.source.set_state(row, "success")
        world.target.add_dag("a", {"done": [-1]}, ["dagrun-proxy"])
        collect(follow(job, alias, task, **synthesize(**policy)), start=world.now, end=world.now + DAY)
        return sorted(run.logical_date.day for run in world.target.runs["a"].values())


@pytest.mark.parametrize(
    "typed",
    [
        {"host": " HTTP://Source.Invalid/ "},
        {"host": "http://source.invalid/api/v2/"},
        {"host": "source.invalid\N{NO-BREAK SPACE}"},
        {"extra": {"API Version": " V2 ", "Timeout": "30"}},
        {"extra": {"api_version": 2}},
        {"job": "\N{NO-BREAK SPACE}orders\t", "alias": " a\r\n", "task": " load "},
        {"job": "заказы"},
        {"job": 2026},
        {"cron": "@Daily", "zone": " utc ", "most": " 7 "},
        {"cron": "0\N{NO-BREAK SPACE}3 * * *", "zone": "Europe/Moscow", "most": 7.0},
    ],
    ids=ascii,
)
def test_a_spelling_gives_the_clean_result(typed):
    assert delivered(**typed) == [1, 2, 3]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"host": "http://source.invalid/dags/orders"}, "check Host"),
        ({"extra": {"api_version": "3"}}, "'api_version' must be one of"),
        ({"job": "Orders"}, "source DAG 'Orders' was not found"),
        ({"job": "\N{CYRILLIC SMALL LETTER O}rders"}, "source DAG '.rders' was not found"),
        ({"job": "orders\N{ZERO WIDTH SPACE}"}, r"must be a DAG id, not 'orders\\u200b'"),
        ({"alias": "A"}, "A: the proxy DAG was not found"),
        ({"task": "Load"}, "no task 'Load'. Is it 'load'"),
        ({"zone": "UTC+3"}, "must be a time zone such as"),
        ({"cron": "daily"}, "cron expression 'daily' is not valid"),
        ({"most": "1,000"}, "max_synthetic_dagruns must be a whole number"),
    ],
    ids=ascii,
)
def test_a_spelling_that_cannot_be_read_is_named(typed, cause):
    with pytest.raises((ValueError, CollectionError), match=cause):
        delivered(**typed)


@pytest.mark.parametrize("typed", ["2026-03-01", "20260301", "2026-03-01t00:00z", " 2026-03-01 03:00:00+0300\n"])
def test_a_date_as_people_type_it(typed):
    assert parse_time(typed) == day(1)
