import json
from contextlib import ExitStack
from functools import cache

import pytest
from loopback import Relay
from proxy.harness import Airflow

from dagrun_proxy._http import Retry
from quickstart.environments import NEWEST

# As (source, target). Where they are equal, one cluster plays both parts.
PAIRS = [
    pytest.param((NEWEST, NEWEST), id="newest"),
    pytest.param(("2.9", NEWEST), id="2.9-to-newest", marks=pytest.mark.full),
    pytest.param(("2.11", "3.1"), id="2.11-to-3.1", marks=pytest.mark.full),
    pytest.param(("3.1", "3.1"), id="3.1-to-3.1", marks=pytest.mark.full),
]


@pytest.fixture(scope="package")
def cluster_on(tmp_path_factory, airflow_python):
    with ExitStack() as stack:
        yield cache(
            lambda version: stack.enter_context(Airflow(tmp_path_factory.mktemp("airflow"), airflow_python(version)))
        )


@pytest.fixture(scope="module", params=PAIRS)
def pair(request, cluster_on):
    return [cluster_on(version) for version in request.param]


@pytest.fixture
def connect(monkeypatch):
    return lambda conn_id, fields: monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))


@pytest.fixture
def source(pair, connect):
    pair[0].wipe()
    connect("source", pair[0].token_connection())
    return pair[0]


@pytest.fixture
def target(pair, source, connect):
    pair[1].wipe()
    connect("target", pair[1].token_connection())
    return pair[1]


@pytest.fixture
def newest(cluster_on, connect):
    """The newest Airflow as both sides, for tests that do not depend on the version."""
    cluster = cluster_on(NEWEST)
    cluster.wipe()
    for conn_id in ("source", "target"):
        connect(conn_id, cluster.token_connection())
    return cluster


@pytest.fixture
def wiretap(connect):
    """Route a connection through a relay that records its requests and can act between them."""
    with ExitStack() as stack:

        def tap(conn_id, cluster):
            relay = stack.enter_context(Relay(cluster.url))
            connect(conn_id, cluster.token_connection(relay.url))
            return relay

        yield tap


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("dagrun_proxy.hooks.airflow_api.Retry", lambda: Retry(first_wait=0))
