"""How the `dagster` and `prefect` origins read a connection and their options."""

import base64
from contextlib import closing

import pytest

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.origins.dagster.api import DagsterApi
from dagrun_proxy.origins.prefect.api import PrefectApi
from dagrun_proxy.origins.registry import origin_class
from dagrun_proxy.origins.server import ServerError

BASIC = f"Basic {base64.b64encode(b'admin:s3cret').decode()}"
CLOUD_API = "https://api.prefect.cloud/api/accounts/A/workspaces/W"
CLOUD_UI = "https://app.prefect.cloud/account/A/workspace/W"


@pytest.fixture
def send(connect, respx_mock):
    """Send one request through a connection. Return it, and the UI's address."""

    def send(api_class, **fields):
        route = respx_mock.route().respond(json={})
        connect("source", **fields)
        with closing(api_class("source")) as api:
            api.request("POST", "/path")
            return route.calls.last.request, api.ui_url

    return send


@pytest.mark.parametrize(
    ("api_class", "host", "api", "ui"),
    [
        (DagsterApi, "dagster.test:3000", "http://dagster.test:3000", "http://dagster.test:3000"),
        (DagsterApi, " https://d.test/prefix/graphql/ ", "https://d.test/prefix", "https://d.test/prefix"),
        (DagsterApi, "acme.dagster.cloud/prod", "https://acme.dagster.cloud/prod", "https://acme.dagster.cloud/prod"),
        (PrefectApi, "prefect.test:4200", "http://prefect.test:4200/api", "http://prefect.test:4200"),
        (PrefectApi, "https://p.test/prefix/api/", "https://p.test/prefix/api", "https://p.test/prefix"),
        (PrefectApi, CLOUD_API, CLOUD_API, CLOUD_UI),
        (PrefectApi, CLOUD_API.removeprefix("https://"), CLOUD_API, CLOUD_UI),
        (PrefectApi, f"{CLOUD_UI}/dashboard", CLOUD_API, CLOUD_UI),
    ],
)
def test_host_may_name_the_api_or_the_ui(send, api_class, host, api, ui):
    request, ui_url = send(api_class, host=host)

    assert (str(request.url), ui_url) == (f"{api}/path", ui)


@pytest.mark.parametrize(
    ("api_class", "fields", "header", "value"),
    [
        (DagsterApi, {"password": " user:abcd\n"}, "Dagster-Cloud-Api-Token", "user:abcd"),
        (DagsterApi, {"login": "admin", "password": "s3cret"}, "Authorization", BASIC),
        (DagsterApi, {"extra": {"X-Gateway": "abcd"}}, "X-Gateway", "abcd"),
        (PrefectApi, {"password": "pnu_abcd"}, "Authorization", "Bearer pnu_abcd"),
        (PrefectApi, {"password": "admin:s3cret"}, "Authorization", BASIC),
        (PrefectApi, {"login": "admin", "password": "s3cret"}, "Authorization", BASIC),
    ],
)
def test_credentials_reach_the_right_header(send, api_class, fields, header, value):
    request, _ = send(api_class, **fields)

    assert request.headers[header] == value


def test_a_token_in_login_is_refused_without_being_shown(send):
    with pytest.raises(ServerError, match="A token goes in Password") as caught:
        send(DagsterApi, login="user:abcd")

    assert "abcd" not in str(caught.value)


def test_a_refusal_does_not_repeat_the_token(connect, respx_mock):
    connect("source", password="pnu_abcd")
    respx_mock.route().respond(401, json={"detail": "bad key pnu_abcd"})

    with pytest.raises(ServerError, match=r"connection 'source'.*bad key \*\*\*\. Check"):
        PrefectApi("source").request("POST", "/path")


@pytest.mark.parametrize(
    ("origin", "settings", "message"),
    [
        ("dagster", {"origin_job_id": "etl/orders"}, "a Dagster job's name"),
        ("dagster", {"origin_options": {"locaton": "etl"}}, "Did you mean 'location'"),
        ("dagster", {"origin_options": {"key_format": "YYYY-MM-DD"}}, "strptime pattern"),
        ("dagster", {"origin_options": {"key_format": "%Y-%Q"}}, "strptime pattern"),
        ("dagster", {"origin_options": {"key_format": "%Y|%Y"}}, "strptime pattern"),
        ("dagster", {"origin_options": {"timezone": "Berlin"}}, "must be a time zone"),
        ("dagster", {"partition_by": "data_interval_end"}, "no data interval"),
        ("prefect", {"origin_job_id": "orders/"}, "'flow/deployment' or 'flow'"),
        ("prefect", {"origin_job_id": "a/b/c"}, "'flow/deployment' or 'flow'"),
        ("prefect", {"origin_options": {"timezone": "UTC"}}, "date_parameter, which is not set"),
        ("prefect", {"origin_options": {"parameters": "eu"}}, "must be a mapping"),
        ("prefect", {"partition_by": "data_interval_end"}, "no data interval"),
    ],
)
def test_a_wrong_setting_is_named(origin, settings, message):
    [subscription] = parse_subscriptions([{"origin_job_id": "orders", "alias": "a", **settings}])

    with pytest.raises(ValueError, match=message):
        origin_class(origin).validate_subscription(subscription)
