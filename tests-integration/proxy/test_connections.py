"""Logging in, and the least permissions on each side."""

import json
import re
import time

import jwt
import pytest
from model.shorthand import collect, day, follow
from proxy.harness import documented

from dagrun_proxy.errors import CollectionError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import tasks_of
from dagrun_proxy.hooks.session import Session


def logins(tap):
    return sum(request.path == "/auth/token" for request in tap.requests)


def test_login_and_password_work_on_both_sides_with_one_login_each(source, target, wiretap, connect):
    source.add_many([day(number) for number in range(1, 9)], lambda _: day(1))
    taps = wiretap("source", source), wiretap("target", target)
    connect("source", source.connection | {"host": f" {taps[0].url}/api/v{1 if source.is_airflow_2 else 2}/ "})
    connect("target", target.connection | {"host": taps[1].url})

    assert collect(start=day(0))["created"] == 8
    assert [logins(tap) for tap in taps] == [0 if source.is_airflow_2 else 1, 1]


def test_the_version_is_detected_or_taken_from_the_extra(source, wiretap, connect):
    version, tap = "v1" if source.is_airflow_2 else "v2", wiretap("source", source)
    with AirflowApiHook("source") as hook:
        assert hook.api_version == version
    tap.requests.clear()
    connect("source", source.connection | {"host": tap.url, "extra": json.dumps({"api_version": version})})
    with AirflowApiHook("source") as hook:
        assert [task.task_id for task in tasks_of(hook, "live")] == ["obey"]
    assert not any("version" in request.path for request in tap.requests)


def test_a_wrong_password_is_tried_once_and_not_shown(source, target, wiretap, connect):
    tap = wiretap("source", source)
    connect("source", source.connection | {"host": tap.url, "password": "not-the-password"})

    with pytest.raises(CollectionError, match=r"\[source\] a: .*Check the connection's Login and Password") as failure:
        collect()

    assert "not-the-password" not in str(failure.value)
    assert sum("version" not in request.path for request in tap.requests) == 1


@pytest.mark.parametrize("fate", ["expires", "is signed with a retired key"])
def test_a_token_that_stops_working_in_mid_collection_is_renewed_once(newest, wiretap, connect, monkeypatch, fate):
    newest.add_many([day(number) for number in range(1, 13)], lambda _: day(1))
    tap = wiretap("target", newest)
    connect("target", newest.connection | {"host": tap.url})
    log_in, expiry = Session._log_in, []

    def short_lived_at_first(*arguments):
        token = log_in(*arguments)
        if expiry:
            return token
        # The server's own token, with seconds to live instead of a day. Airflow allows 10 s of clock skew.
        expiry.append(int(time.time()) + 3)
        claims = jwt.decode(token, options={"verify_signature": False}) | {"exp": expiry[0] - 10}
        key = newest.env["AIRFLOW__API_AUTH__JWT_SECRET"] if fate == "expires" else "retired" * 10
        return jwt.encode(claims, key, "HS512", headers=jwt.get_unverified_header(token))

    def hold_writes_until_expiry(method, path, body):
        if b"conf" in body and fate == "expires":
            time.sleep(max(0, expiry[0] + 1 - time.time()))

    monkeypatch.setattr(Session, "_log_in", short_lived_at_first)
    tap.fault_for = hold_writes_until_expiry

    assert collect(start=day(0))["created"] == 12
    assert logins(tap) == 2
    if fate == "expires":
        paths = [request.path for request in tap.requests]
        assert "/api/v2/dags/~/dagRuns/list" in paths[: paths.index("/auth/token", paths.index("/auth/token") + 1)]


def assert_least(permissions, needed, attempt):
    """`attempt` fails without any one of `needed`, naming it, and works with exactly `permissions`."""
    for missing in needed:
        with pytest.raises(CollectionError, match=re.escape(missing)):
            attempt([each for each in permissions if each != missing])
    return attempt(permissions)


@pytest.mark.parametrize(("task", "purposes"), [(None, ["Source"]), ("load", ["Source", "Source, for tasks"])])
def test_least_permissions_on_the_source(source, target, connect, task, purposes):
    source.add_run(day(1))

    def attempt(permissions):
        connect("source", source.user_with(permissions))
        return collect(follow(task=task), follow("payments", "b", task=task))

    assert assert_least(documented(*purposes), documented(purposes[-1]), attempt)["created"] == 1


@pytest.mark.parametrize(
    ("purpose", "count"),
    [("Target", "created"), ("Target, to withdraw", "withdrawn"), ("Target, to mirror", "mirrored")],
)
def test_least_permissions_on_the_target(source, target, connect, purpose, count):
    run_id = source.add_run(day(1))
    if count != "created":
        collect()
        source.mark(run_id, "failed")

    def attempt(permissions):
        connect("target", target.user_with(permissions))
        return collect(follow(mirror_failures=count == "mirrored"))

    assert assert_least(documented("Target", purpose), documented(purpose), attempt)[count] == 1


def test_a_source_dag_that_the_user_may_not_read_is_named(source, target, connect):
    source.add_run(day(1))
    source.add_run(day(1), dag="payments")
    source.airflow("sync-perm", "--include-dags")
    connect("source", source.user_with(["can read on DAG:orders", "can read on DAG Runs"]))

    with pytest.raises(CollectionError, match=r"b: source DAG 'payments' was not found .* may not read it"):
        collect(follow(), follow("payments", "b"))

    assert set(target.states()) == {1}
