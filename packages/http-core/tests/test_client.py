import pickle
from email.utils import formatdate

import httpx
import pytest

import http_core
from http_core import Endpoint, HttpError, Retry
from http_core.client import JsonClient

ENDPOINT = Endpoint("http://api.test/prefix")
OK = httpx.Response(200, json={"ok": True})


@pytest.fixture
def route(respx_mock):
    return respx_mock.get("http://api.test/prefix/things")


@pytest.fixture
def client(clock):
    with JsonClient(ENDPOINT, headers={"Authorization": "Bearer hunter2"}, retry=clock.retry) as client:
        yield client


def failure(client):
    with pytest.raises(HttpError) as caught:
        client.request("GET", "things", params={"phone": "79990001122"})
    return caught.value


def test_exported_names():
    assert sorted(http_core.__all__) == [
        "Endpoint",
        "HttpError",
        "Retry",
        "endpoint_from",
        "parse_flag",
        "read_extra",
        "server_message",
    ]


def test_parameters_stay_text(client, route):
    route.return_value = OK
    assert client.request("GET", "/things?id=1", params={"q": "a&b=c"}) == {"ok": True}
    assert dict(route.calls.last.request.url.params) == {"id": "1", "q": "a&b=c"}


def test_no_content(client, route):
    route.respond(204)
    assert client.request("GET", "things") is None


@pytest.mark.parametrize(
    "fault",
    [
        *(httpx.Response(status) for status in (408, 429, 500, 503)),
        httpx.Response(200, text="<html>captcha</html>"),
        httpx.Response(200, text='{"ok": '),
        httpx.Response(200),
        httpx.ConnectError("refused"),
    ],
)
def test_transient_faults_are_retried(client, route, fault):
    route.side_effect = [fault, OK]
    assert client.request("GET", "things") == {"ok": True}


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 422])
def test_refusals_are_not_retried(client, route, status):
    route.respond(status, json={"detail": "not\n today"})
    assert str(failure(client)) == f"GET /prefix/things failed with status {status}: not today"
    assert route.call_count == 1


def test_four_attempts_with_growing_waits(client, route, clock):
    route.respond(502, text="<html>hunter2</html>")
    assert str(failure(client)) == "GET /prefix/things failed with status 502 after 4 attempts: Bad Gateway"
    assert route.call_count == 4
    assert clock.waits == pytest.approx([1, 2, 4], rel=0.2)
    assert clock.waits != [1, 2, 4]


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("17", 17),
        ("2.5", 2.5),
        (formatdate(1_800_000_090, usegmt=True), 90),
        *((nonsense, pytest.approx(1, rel=0.2)) for nonsense in ("soon", "-5", "nan", "inf", "0", formatdate(0))),
    ],
)
def test_retry_after(client, route, clock, header, wait):
    route.side_effect = [httpx.Response(429, headers={"Retry-After": header}), OK]
    client.request("GET", "things")
    assert clock.waits == [wait]


def test_a_long_retry_after_fails_at_once(client, route, clock):
    route.respond(429, headers={"Retry-After": "3600"})
    assert "asks for a wait of 3600 s" in str(failure(client))
    assert (route.call_count, clock.waits) == (1, [])


def test_total_time_is_bounded(route, clock):
    route.respond(429, headers={"Retry-After": "300"})
    retry = Retry(attempts=100, sleep=clock.sleep, now=lambda: clock.time)
    assert failure(JsonClient(ENDPOINT, retry=retry)).attempts == 4


def test_every_attempt_is_announced(route, clock):
    route.respond(500)
    announced = []
    failure(JsonClient(ENDPOINT, retry=clock.retry, before_attempt=lambda: announced.append(route.call_count)))
    assert announced == [0, 1, 2, 3]


def test_a_failed_login_is_not_retried_twice_over(respx_mock, clock):
    login = respx_mock.post("http://api.test/prefix/login").respond(500)

    def log_in(request):
        return JsonClient(ENDPOINT, retry=clock.retry).request("POST", "login")

    error = failure(JsonClient(ENDPOINT, auth=log_in, retry=clock.retry))
    assert (error.path, error.attempts, login.call_count) == ("/prefix/login", 4, 4)


def test_a_redirect_names_its_target_without_the_query(client, route):
    route.respond(302, headers={"Location": "https://u:p@login.test/form?token=abc"})
    assert "redirects to https://login.test/form, " in str(failure(client))
    assert route.call_count == 1


def test_an_echoed_credential_is_removed_before_the_message_is_cut(client, route):
    route.respond(401, json={"message": "x" * 296 + "hunter2" + "y" * 1000})
    assert failure(client).reason == "x" * 296 + "***y..."


def test_an_echoed_password_is_removed(clock, route):
    route.respond(401, json={"message": "ann may not use swordfish"})
    with JsonClient(ENDPOINT, secrets=["swordfish"], retry=clock.retry) as client:
        assert failure(client).reason == "ann may not use ***"


@pytest.mark.parametrize("answer", [[1], "text", 3, {"detail": [{"input": "hunter2"}]}])
def test_a_refusal_of_any_shape_is_reported(client, route, answer):
    route.respond(400, json=answer)
    assert failure(client).reason == "Bad Request"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"detail": "No such DAG", "title": "Not Found"}, "No such DAG"),
        ({"detail": None, "title": "Not Found"}, "Not Found"),
        ({"detail": {"reason": "It exists", "message": "See the log", "statement": "INSERT"}}, "It exists"),
        ({"detail": [{"loc": ["body", "otp"], "msg": "Required", "input": "hunter2"}]}, "body.otp: Required"),
        ({"result": {"message": "Bad", "errors": [{"message": "Bad"}, {"message": "No date"}]}}, "Bad; No date"),
        ({"errors": ["Try later"]}, "Try later"),
    ],
)
def test_the_servers_message_is_found_in_the_usual_shapes(client, route, answer, reason):
    route.respond(400, json=answer)
    assert failure(client).reason == reason


def test_errors_survive_pickling(client, route):
    route.respond(500)
    error = failure(client)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("value", ["hunter2\r\nX-Other: 1", "hunter2 ", "hunter2ё"])
def test_a_bad_header_is_refused_without_showing_it(value):
    with pytest.raises(ValueError, match="'Authorization' must be plain ASCII") as caught:
        JsonClient(ENDPOINT, headers={"Authorization": value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("path", ["http://other.test/x", "//other.test/x"])
def test_a_path_cannot_leave_the_host(client, respx_mock, path):
    with pytest.raises(ValueError, match="relative"):
        client.request("GET", path)
