import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.accounts import Account, list_accounts, resolve_cabinet_id, resolve_token
from airflow_provider_cian.hooks import CianHook


def token(account_id=None):
    return resolve_token(CianHook.get_connection("cian_default"), account_id)


def test_accounts_are_sanitised_and_hold_no_token(connect):
    connect(extra={"accounts": [{"id": "a.b/в", "token": "secret-1"}, {"id": 222, "token": "secret-2"}]})
    accounts = list_accounts("cian_default")
    assert [vars(account) for account in accounts] == [{"id": "a_b_в"}, {"id": "222"}]
    assert [token(name) for name in ("a.b/в", "a_b_в", 222, " 222 ")] == ["secret-1"] * 2 + ["secret-2"] * 2


def test_a_letter_typed_in_two_parts_is_one_letter():
    assert Account("Южныи\u0306") == Account("Южный")


@pytest.mark.parametrize("extra", ["", " ", {}, {"accounts": []}, {"accounts": None}, {"timeout": 5}])
def test_no_accounts(connect, extra):
    connect(extra=extra)
    assert list_accounts("cian_default") == []


def test_a_missing_connection_has_no_accounts():
    assert list_accounts("no_such_connection") == []


@pytest.mark.parametrize(
    "extra",
    [{" Accounts": [{"ID": " 111 ", "Token ": "secret-1"}]}, {"accounts": '[{"id": 111, "token": "secret-1"}]'}],
)
def test_everyday_spellings_of_extra(connect, extra):
    connect(extra=extra)
    assert (list_accounts("cian_default"), token("111")) == ([Account("111")], "secret-1")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"accounts": [{"id": "1", "token": "secret-1"}, {"token": "secret-2"}]}, "entry 2"),
        ({"accounts": ["secret-1"]}, "entry 1"),
        ({"accounts": [{"id": " ", "token": "secret-1"}]}, "entry 1"),
        ({"accounts": [{"id": True, "token": "secret-1"}]}, "entry 1"),
        ({"accounts": [{"id": "1", "token": ["secret-1"]}]}, "entry 1"),
        ({"accounts": {"111": "secret-1"}}, "must be a list"),
        ({"accounts": "[{'id': 1, 'token': 'secret-1'}]"}, "not valid JSON"),
        ({"acounts": [{"id": "1", "token": "secret-1"}]}, "under 'acounts'"),
        ({"id": "1", "Token": "secret-1"}, "token outside 'accounts'"),
        ({"account": {"id": "1", "token": "secret-1"}}, "token outside 'accounts'"),
        ({"accounts": [{"id": "a.b", "token": "secret-1"}, {"id": "a/b"}]}, "'a.b' and 'a/b' both become 'a_b'"),
    ],
)
def test_malformed_accounts_are_an_error(connect, extra, cause):
    connect(extra=extra)
    with pytest.raises(AirflowException, match=cause) as caught:
        list_accounts("cian_default")
    assert "secret" not in str(caught.value)


def test_extra_that_is_not_json_is_an_error(connect):
    connect(password="secret-1")
    conn = CianHook.get_connection("cian_default")
    broken = type("Broken", (), {"conn_id": conn.conn_id, "extra": '{"accounts": [{"id": 1},]}'})
    with pytest.raises(AirflowException, match=r"Extra is not valid JSON.*column"):
        resolve_token(broken, "1")


@pytest.mark.parametrize(
    "pasted",
    ["abc.1", "Bearer abc.1", " bearer  abc.1\r\n", '"abc.1"', "\xa0abc.1\t", '"Bearer abc.1"', "Bearer 'abc.1'"],
)
def test_pasted_tokens(connect, pasted):
    connect(password=pasted, extra={"accounts": [{"id": "1", "token": pasted}]})
    assert token() == token("1") == "abc.1"


@pytest.mark.parametrize(
    ("password", "account_id", "cause"),
    [
        (None, None, "Password is empty"),
        ("Bearer ", None, "Password is empty"),
        ("***", None, "the mask"),
        ("two words", None, "holds a space"),
        ("токен", None, "non-Latin"),
        ("secret-0", "9", "'9' is not in Extra. Accounts there: 1, 2"),
        ("secret-0", "", "'' is not in Extra"),
        ("secret-0", "2", "token of account '2' is empty"),
    ],
)
def test_only_account_id_chooses_the_token(connect, password, account_id, cause):
    connect(login="1", password=password, extra={"accounts": [{"id": "1", "token": "secret-1"}, {"id": "2"}]})
    with pytest.raises(AirflowException, match=cause):
        token(account_id)


def test_two_alike_ids_are_both_refused(connect):
    connect(extra={"accounts": [{"id": "a.b", "token": "secret-1"}, {"id": "a/b", "token": "secret-2"}]})
    for ambiguous in ("a.b", "a/b", "a_b"):
        with pytest.raises(AirflowException, match="Give one of them another id"):
            token(ambiguous)


def test_one_token_under_two_ids_is_refused(connect):
    tokens = {"1": "secret-1", "2": " Bearer secret-1", "3": "secret-3"}
    connect(extra={"accounts": [{"id": key, "token": value} for key, value in tokens.items()]})
    for account_id in "12":
        with pytest.raises(AirflowException, match="accounts '1' and '2' have the same token"):
            token(account_id)
    assert token("3") == "secret-3"


def test_resolve_cabinet_id(connect):
    connect("labelled", login="main.office")
    connect("bare")
    assert resolve_cabinet_id("no_such_connection", "111") == "111"
    assert resolve_cabinet_id("labelled", None) == "main_office"
    assert resolve_cabinet_id("bare", None) is None
