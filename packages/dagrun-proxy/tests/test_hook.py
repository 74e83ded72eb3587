import gzip
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from dagrun_proxy._http import Retry
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags

API = "http://airflow.test/api/v2"
V2 = {"api_version": "v2"}


@pytest.fixture
def hook():
    with AirflowApiHook("api", retry=Retry(first_wait=0)) as hook:
        yield hook


def test_extras_become_headers_and_settings_do_not(hook, connect, respx_mock):
    settings = {" API-Version": " V2 ", "timeout": "5", "allow_redirects": False}
    connect("api", {"Authorization": " Bearer  abcd\n", "headers": {"X-Team": 7}, **settings})
    route = respx_mock.get(f"{API}/pools").respond(json={})

    hook.request("GET", "/pools")

    headers = route.calls.last.request.headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer abcd", "7")
    assert not {"api-version", "timeout", "allow_redirects"} & set(headers)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"extra": {"api_version": "3"}}, "'api_version' must be one of v1, v2"),
        ({"extra": {"nested": {"a": 1}}}, "'nested' would be sent as a header"),
        ({"host": " "}, "Host is empty"),
        ({"login": "me"}, "Login and Password go together"),
    ],
)
def test_a_bad_connection_is_named(hook, connect, fields, message):
    connect("api", **fields)
    with pytest.raises(AirflowApiError, match=f"connection 'api': .*{message}"):
        hook.get_conn()


def test_a_server_that_is_not_airflow_is_named(hook, connect, respx_mock):
    connect("api")
    respx_mock.get(host="airflow.test").respond(404)
    with pytest.raises(AirflowApiError, match="check Host"):
        hook.get_conn()


def test_threads_share_one_login_and_a_lack_of_permission_causes_no_other(hook, connect, respx_mock):
    connect("api", V2, login="me", password="hunter22")
    login = respx_mock.post("http://airflow.test/auth/token").respond(201, json={"access_token": "token-1"})
    respx_mock.get(f"{API}/pools", headers={"Authorization": "Bearer token-1"}).respond(json={})
    respx_mock.get(f"{API}/dags").respond(403, json={"detail": "Forbidden"})
    hook.get_conn()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: hook.request("GET", "/pools"), range(16)))
    with pytest.raises(AirflowApiError, match="its user needs 'can read on DAGs'"):
        find_dags(hook, ["a"])

    assert login.call_count == 1


def test_a_refusal_that_echoes_the_password_does_not_show_it(hook, connect, respx_mock):
    connect("api", V2, login="me", password="hunter22")
    detail = [{"loc": ["body", "otp"], "msg": "Field required", "input": {"password": "hunter22"}}]
    respx_mock.post("http://airflow.test/auth/token").respond(422, json={"detail": detail})

    with pytest.raises(AirflowApiError, match=r"body\.otp: Field required") as failure:
        hook.request("GET", "/pools")

    assert "hunter22" not in str(failure.value)


def test_an_answer_of_the_wrong_shape_is_an_error_not_an_empty_list(hook, connect, respx_mock):
    connect("api", V2)
    respx_mock.get(f"{API}/dags").respond(json={"error": "maintenance"})
    with pytest.raises(AirflowApiError, match="not Airflow's"):
        find_dags(hook, ["a"])


@pytest.mark.parametrize(("wanted", "requests"), [(range(1000), 10), ([999], 2), (range(990, 1200), 10)])
def test_dags_are_found_by_page_or_by_name_whichever_is_cheaper(hook, connect, respx_mock, wanted, requests):
    connect("api", V2)
    dags = [{"dag_id": f"dag{number:04}"} for number in range(1000)]

    def answer(request):
        if "offset" not in request.url.params:
            dag = {"dag_id": request.url.path.rpartition("/")[2]}
            return httpx.Response(200 if dag in dags else 404, json=dag)
        offset = int(request.url.params["offset"])
        return httpx.Response(200, json={"dags": dags[offset : offset + 100], "total_entries": len(dags)})

    route = respx_mock.get(host="airflow.test").mock(side_effect=answer)

    found = find_dags(hook, [f"dag{number:04}" for number in wanted])

    assert set(found) == {f"dag{number:04}" for number in wanted if number < 1000}
    assert route.call_count == requests


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_rejected_token_is_renewed_when_a_gateway_sends_the_refusal_in_chunks(hook, connect, respx_mock, pack):
    connect("api", V2, login="me", password="hunter22")
    tokens = [httpx.Response(201, json={"access_token": token}) for token in ("old-token", "new-token")]
    respx_mock.post("http://airflow.test/auth/token").mock(side_effect=tokens)
    respx_mock.get(f"{API}/pools", headers={"Authorization": "Bearer new-token"}).respond(json={"pools": []})
    body = pack(b'{"detail": "Invalid JWT token"}')
    headers = {"Content-Encoding": "identity" if pack is bytes else "gzip"}
    refusal = httpx.Response(403, headers=headers, content=iter([body[:9], body[9:]]))
    respx_mock.get(f"{API}/pools").mock(side_effect=[refusal])

    assert hook.request("GET", "/pools") == {"pools": []}


@pytest.mark.parametrize("body", [b'{"dags": [', b"<html>Sign in</html>", b'{"dags": NaN}'])
def test_an_answer_that_is_not_json_is_retried_and_then_named(hook, connect, respx_mock, body):
    connect("api", V2)
    respx_mock.get(f"{API}/dags").respond(content=body)
    with pytest.raises(AirflowApiError, match="after 4 attempts: the answer is not JSON"):
        find_dags(hook, ["a"])
