import traceback

import pytest
import respx
from airflow.exceptions import AirflowException

from airflow_provider_cian._compat import AirflowFailException
from airflow_provider_cian.hooks import CianHook, CianNotFoundError
from quickstart.cian_sandbox import NEWBUILDING, Answer

DAY = "2026-03-01"


def test_reports_are_the_raw_dicts(cian):
    assert CianHook().get_builder_reports(DAY) == cian.reports("111", DAY)
    assert CianHook("cian_default", 222).get_builder_reports("01.03.2026") == cian.reports("222", DAY)


def test_names(cian):
    assert CianHook().get_newbuilding_name(5001) == cian.names[5001]
    assert CianHook().get_newbuilding_name(1) == "Неизвестно"
    cian.fail(Answer.of({"errors": [{"message": "Try later"}]}))
    with pytest.raises(AirflowException, match=r"no result\.newbuilding for building 5001: Try later"):
        CianHook().get_newbuilding_name(5001)


def test_get_reaches_any_endpoint_of_this_host(cian):
    assert CianHook().get(NEWBUILDING, {"newbuildingId": 5002})["result"]["newbuilding"]["id"] == 5002
    with pytest.raises(CianNotFoundError):
        CianHook().get("/v1/no-such-method/")
    with pytest.raises(AirflowException, match="not a full URL"):
        CianHook().get(cian.url + NEWBUILDING)


@pytest.mark.parametrize(
    ("connection", "base"),
    [
        ('{"conn_type": "cian", "password": "Bearer abc-1 "}', "https://public-api.cian.ru"),
        ('{"conn_type": "http", "host": " cian.test/ ", "password": "abc-1"}', "https://cian.test"),
        ('{"conn_type": "http", "host": "cian.test:8443", "password": "abc-1"}', "https://cian.test:8443"),
        ("http://:abc-1@cian.test", "https://cian.test"),
        ("cian://:abc-1@cian.test:8443?accounts=%5B%5D", "https://cian.test:8443"),
    ],
)
def test_hosts(monkeypatch, connection, base):
    monkeypatch.setenv("AIRFLOW_CONN_CIAN_DEFAULT", connection)
    with respx.mock as transport:  # Nothing leaves the process.
        route = transport.get(f"{base}/v1/get-builder-reports/?onDate={DAY}").respond(json={"result": {"reports": []}})
        assert CianHook().get_builder_reports(DAY) == []
        headers = route.calls.last.request.headers
    assert headers["Authorization"] == "Bearer abc-1"
    assert "accounts" not in headers


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("429", "Too many"), ("500", "Internal"), ("html", "HTML"), ("cut", "cut short"), ("reset", "reset|cut short")],
)
def test_passing_faults_get_four_requests(cian, waits, fault, cause):
    cian.fail(fault, times=3)
    assert CianHook().get_builder_reports(DAY) == cian.reports("111", DAY)
    assert waits == pytest.approx([1, 2, 4], rel=0.25)
    cian.fail(fault, times=99)
    with pytest.raises(AirflowException, match=f"after 4 attempts: .*({cause})") as caught:
        CianHook().get_builder_reports(DAY)
    assert cian.count() == 8
    assert not isinstance(caught.value, AirflowFailException)


def test_a_stalled_server_times_out(cian, connect):
    connect(**cian.connection("111"), extra={"timeout": 0.05})
    cian.fail("stall", times=4)
    with pytest.raises(AirflowException, match="after 4 attempts: timed out"):
        CianHook().get_builder_reports(DAY)


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_token_is_final(cian, status):
    cian.fail(Answer.error(status, "No"), times=9)
    with pytest.raises(AirflowFailException, match=f"'cian_default', cabinet '222'.*{status}"):
        CianHook(account_id="222").get_builder_reports(DAY)
    assert cian.count() == 1


@pytest.mark.parametrize(
    "body",
    [
        b"{}",
        b"[]",
        b"null",
        b'{"result": null}',
        b'{"result": {"reports": null}}',
        b'{"result": {"reports": {}}}',
        b'{"result": {"reports": [], "errors": [{"code": "x"}]}}',
        b'{"result": {"reports": []}, "errors": ["x"]}',
    ],
)
def test_a_200_without_a_clean_list_is_not_an_empty_day(cian, body):
    cian.fail(Answer(200, body))
    with pytest.raises(AirflowException, match=r"no list at result\.reports"):
        CianHook().get_builder_reports(DAY)


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_echoed_secrets_stay_out_of_errors(cian, status):
    echo = f"Bad {cian.tokens['111']} for +7 (000) 123-45-67, 80001234567 and 8.000.123.45.67 on {DAY} 10:00"
    cian.fail(Answer.error(status, echo), times=4)
    with pytest.raises(AirflowException) as caught:
        CianHook().get_builder_reports(DAY)
    shown = "".join(traceback.format_exception(caught.value))
    assert f"Bad *** for [phone], [phone] and [phone] on {DAY} 10:00" in shown
    assert cian.tokens["111"] not in shown


@pytest.mark.parametrize("phone", ["900.123.45.67", "%2B7%20%28900%29%20123-45-67"])
def test_a_phone_in_disguise_stays_out_of_errors(cian, serve, run_day, phone):
    cian.fail(Answer.error(400, f"Bad {phone}"))
    serve({"id": f"chat-{phone}", "billingPrice": "much"})
    for cause in ("Bad", "billingPrice"):
        with pytest.raises(AirflowException, match=cause) as caught:
            run_day()
        assert "[phone]" in str(caught.value)
        assert "123" not in str(caught.value)


def test_the_test_button_tries_every_cabinet(cian, connect):
    connect(**cian.connection() | {"conn_type": "cian"})
    hook = CianHook.get_connection("cian_default").get_hook()
    assert hook.test_connection() == (True, "Connection successful: 3 cabinets answered")
    cian.tokens["333"] = "rotated"
    passed, message = hook.test_connection()
    assert not passed
    assert "cabinet '333'" in message
    assert not CianHook("no_such_connection").test_connection()[0]


def test_get_fails_as_the_operators_do(cian):
    cian.fail(Answer.error(200, "No such tariff"))
    with pytest.raises(AirflowException, match="No such tariff"):
        CianHook().get("/v1/get-newbuilding/")
