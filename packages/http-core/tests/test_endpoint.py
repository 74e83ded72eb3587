import json
from types import SimpleNamespace

import pytest

from http_core import endpoint_from


def connection(host="api.test", conn_type="http", schema=None, port=None, **extras):
    return SimpleNamespace(
        conn_type=conn_type,
        host=host,
        schema=schema,
        port=port,
        extra=json.dumps(extras),
        extra_dejson=extras,
    )


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"host": "api.test"}, "http://api.test"),
        ({"host": " HTTPS://API.test/ \n"}, "https://api.test"),
        ({"host": "\u00a0api.test\u00a0"}, "http://api.test"),
        ({"host": "api.test/Airflow/", "port": 8080}, "http://api.test:8080/Airflow"),
        ({"host": "https://api.test/a/b", "port": 8443}, "https://api.test:8443/a/b"),
        ({"host": "api.test:81", "port": 82}, "http://api.test:81"),
        ({"schema": " HTTPS:// "}, "https://api.test"),
        ({"host": "http://api.test", "schema": "https"}, "http://api.test"),
        ({"schema": "airflow"}, "http://api.test/airflow"),
        ({"host": "http://api.test", "schema": "notes"}, "http://api.test"),
        ({"conn_type": "https"}, "https://api.test"),
        ({"port": 443}, "https://api.test:443"),
        ({"host": "[::1]", "port": 80}, "http://[::1]:80"),
    ],
)
def test_host_as_people_type_it(fields, url):
    assert endpoint_from(connection(**fields)).base_url == url


@pytest.mark.parametrize("host", [None, "", "  "])
def test_defaults_fill_an_empty_host(host):
    endpoint = endpoint_from(connection(host), default_scheme="https", default_host="default.test")
    assert endpoint.base_url == "https://default.test"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"host": ""}, "Host is empty"),
        ({"host": "https://user:hunter2@api.test"}, "no credentials"),
        ({"host": "api.test?token=hunter2"}, "query"),
        ({"host": "api test"}, "inner spaces"),
        ({"host": "ftp://api.test"}, "http:// or https://"),
        ({"host": "https://"}, "server's name"),
        ({"host": "api.test:hunter2"}, "port"),
        ({"timeout": "soon"}, "'timeout' must be a positive number"),
        ({"timeout": 0}, "'timeout' must be a positive number"),
        ({"timeout": "nan"}, "'timeout' must be a positive number"),
        ({"trust_env": "maybe"}, "'trust_env' must be true or false"),
    ],
)
def test_bad_fields_are_named(fields, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        endpoint_from(connection(**fields))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("extra", "cause"), [("{'verify': 1}", "not valid JSON"), ("[1]", "JSON object")])
def test_broken_extra_is_not_read_as_empty(extra, cause):
    conn = connection()
    conn.extra = extra
    with pytest.raises(ValueError, match=cause):
        endpoint_from(conn)


@pytest.mark.parametrize(
    ("extras", "name", "value"),
    [
        ({}, "verify", True),
        ({"verify": False}, "verify", False),
        ({" Verify": "False "}, "verify", False),
        ({"verify_ssl": "no"}, "verify", False),
        ({"verify": None}, "verify", True),
        ({"verify": " /certs/CA.pem"}, "verify", "/certs/CA.pem"),
        ({"cert": "both.pem"}, "cert", ("both.pem",)),
        ({"cert": ["a.crt", "a.key"]}, "cert", ("a.crt", "a.key")),
        ({}, "timeout", 60),
        ({"timeout": " 2.5"}, "timeout", 2.5),
        ({"trust_env": "false"}, "trust_env", False),
        ({"proxy": "gate.test:3128"}, "proxy", "http://gate.test:3128"),
        ({"proxies": {"https": "http://a.test", "http://": "http://b.test"}}, "proxy", "http://b.test"),
        ({"proxies": {"https": "http://a.test"}}, "proxy", None),
        ({"Timeout": 5, "X-Team": "data"}, "other_extras", {"X-Team": "data"}),
    ],
)
def test_extras(extras, name, value, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    assert getattr(endpoint_from(connection(**extras)), name) == value


def test_the_ca_bundle_of_other_http_hooks_applies(monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/certs/company.pem")
    assert endpoint_from(connection()).verify == "/certs/company.pem"
    assert endpoint_from(connection(trust_env=False)).verify is True
    assert endpoint_from(connection(verify=False)).verify is False


def test_repr_shows_no_secret():
    endpoint = endpoint_from(connection(proxy="http://u:hunter2@gate.test", Authorization="Bearer hunter2"))
    assert "hunter2" not in repr(endpoint)
