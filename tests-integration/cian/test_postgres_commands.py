import pytest
from airflow.exceptions import AirflowException
from cian.stored import CALL, DAY, MONTH, NOTHING, changes, in_cian, in_table

from airflow_provider_cian.cli import main
from airflow_provider_cian.destinations.postgres import load as load_module

PHONE, OTHER = "+70001234567", "+70009994567"


@pytest.fixture
def command(database, driver, capsys):
    def command(*words, table="calls"):
        capsys.readouterr()
        status = main([*words, "--table", table, "--postgres-conn-id", "warehouse"])
        return status, "".join(capsys.readouterr())

    return command


@pytest.fixture
def callers(cian, connect):
    accounts = [{"id": cabinet, "token": token} for cabinet, token in cian.tokens.items()]
    connect("cian_default", cian.connection() | {"extra": {"accounts": accounts, "phone_key": "secret"}})
    for day in MONTH[:2]:
        phones = enumerate([PHONE, "8 (000) 123-45-67", OTHER])
        cian.set_reports("111", day, [CALL | {"id": n, "searcherPhone": p, "billingPrice": 9} for n, p in phones])


def ids_with_phones(database):
    return {record_id for (record_id,) in database.query("SELECT id FROM calls WHERE searcher_phone IS NOT NULL")}


@pytest.mark.parametrize("phones", ["keep", "hash"])
@pytest.mark.parametrize("number", [["8 (000) 123-45-67"], ["+7", "000", "123-45-67"]])
def test_an_erased_number_stays_erased_and_is_no_change(callers, command, database, load, phones, number):
    load(0, phones=phones)
    assert database.query("SELECT count(*) FROM calls_repeats") == [(1,)]
    status, said = command("erase-phone", *number)
    assert (status, "from 2 record" in said, "123" in said) == (0, True, False)
    assert ids_with_phones(database) == {"2"}

    assert load(1, MONTH[:2], phones=phones) == NOTHING | {"days": 2, "rows": 6, "first_load": 3}
    load(2, MONTH[:2], phones="mask")
    load(3, MONTH[:2], phones="keep")
    assert ids_with_phones(database) == {"2"}
    assert changes(database) == {}
    assert database.query("TABLE calls_repeats")[0][4] == "2"
    assert "1234567" not in str(database.query("TABLE calls_erased"))


def test_a_masked_number_goes_at_the_next_load_without_a_change(callers, command, database, load):
    load(0, phones="mask")
    assert command("erase-phone", PHONE)[0] == 0
    load(1, phones="mask")
    assert (ids_with_phones(database), changes(database)) == ({"2"}, {})


def test_hashes_made_with_another_key_are_reported(callers, cian, command, connect, load):
    load(0, phones="hash")
    connect("cian_default", cian.connection())
    status, said = command("erase-phone", PHONE)
    assert (status, "may remain in 1 day" in said) == (1, True)
    status, said = command("erase-phone", PHONE, "--conn-id", "misspelt")
    assert (status, "no connection 'misspelt'" in said) == (1, True)


def test_a_stray_token_in_the_shell_does_not_hide_the_key(callers, command, database, load, monkeypatch):
    load(0, phones="hash")
    monkeypatch.setenv("CIAN_TOKEN", "left-over")
    assert command("erase-phone", PHONE)[0] == 0
    assert ids_with_phones(database) == {"2"}


def test_a_foreign_number_is_erased(cian, command, database, load):
    cian.set_reports("111", DAY, [CALL | {"searcherPhone": "+375000000001"}])
    load(0)
    assert command("erase-phone", "+375 (00) 000-00-01")[0] == 0
    assert ids_with_phones(database) == set()


def test_a_load_in_flight_cannot_bring_the_number_back(callers, command, database, load, monkeypatch):
    load(0)
    read_day = load_module.FreshDay

    def read_then_erase(report):
        fresh = read_day(report)
        command("erase-phone", PHONE)
        return fresh

    monkeypatch.setattr(load_module, "FreshDay", read_then_erase)
    with pytest.raises(AirflowException, match="was erased while"):
        load(1, [MONTH[1]])
    load(1, [MONTH[1]])
    assert ids_with_phones(database) == {"2"}


def test_a_renamed_cabinet_keeps_its_history(cian, command, connect, database, load):
    load(0, account_ids="all")
    spend = database.query("SELECT sum(spend) FROM calls_spend WHERE account_id = '111'")
    assert command("rename-cabinet", "111", "head office") == (
        0,
        "Cabinet '111' is now 'head_office', with 8 records.\n",
    )
    connect("cian_default", cian.connection("111") | {"login": "head office"})
    assert load(1, account_ids=None) == NOTHING | {"days": 1, "rows": 8}
    assert database.query("SELECT sum(spend) FROM calls_as_of(now()) WHERE account_id = 'head_office'") == spend


def test_a_new_id_with_a_new_token_is_not_stored_twice(cian, command, connect, database, load):
    load(0, account_ids="all")
    cian.tokens["111"] = "rotated"
    accounts = [{"id": "north", "token": "rotated"}, {"id": "222", "token": cian.tokens["222"]}]
    connect("cian_default", cian.connection() | {"extra": {"accounts": accounts}})
    records = cian.reports("111", DAY)
    cian.set_reports("111", DAY, [])
    load(1, account_ids=["north"])  # An empty night shows nothing, and must not settle it.
    cian.set_reports("111", DAY, records)
    with pytest.raises(AirflowException, match=r"stored twice.*rename-cabinet 111 north"):
        load(1, account_ids="all", allow_mass_change=True)
    assert in_table(database) == in_cian(cian, [DAY], cian.tokens)

    command("rename-cabinet", "111", "north")
    assert load(2, account_ids="all") == NOTHING | {"days": 2, "rows": 16}


def test_a_new_connection_with_a_new_name_and_token_is_not_stored_twice(cian, connect, database, load):
    load(0, MONTH[:2])
    cian.tokens["111"] = "rotated"
    connect("other", cian.connection("111") | {"login": None})
    with pytest.raises(AirflowException, match=r"stored twice.*rename-cabinet 111 other"):
        load(1, MONTH[:2], cian_conn_id="other", account_ids=None)
    assert in_table(database) == in_cian(cian, MONTH[:2])


def test_a_cabinet_may_take_the_place_of_one_that_left(cian, connect, database, load):
    load(0)
    connect("cian_default", cian.connection() | {"extra": {"accounts": [{"id": "222", "token": cian.tokens["222"]}]}})
    load(1, account_ids="all")
    assert in_table(database) == in_cian(cian, [DAY], cian.tokens)


@pytest.mark.parametrize(
    ("words", "table", "cause"),
    [
        (["rename-cabinet", "111", "222"], "calls", "stored already"),
        (["rename-cabinet", "999", "new"], "calls", "The cabinets are: 111, 222"),
        (["rename-cabinet", "111", " "], "calls", "is empty"),
        (["erase-phone", "45-67"], "calls", "one whole phone number"),
        (["erase-phone", "+8 (900) 123-45-67"], "calls", "ten digits after +7 or 8"),
        (["erase-phone", "+7 900 123-45-6"], "calls", "ten digits after +7 or 8"),
        (["erase-phone", "8 900 123-45-678"], "calls", "ten digits after +7 or 8"),
        (["erase-phone", "007 900 123-45-67"], "calls", "ten digits after +7 or 8"),
        (["erase-phone", PHONE], "cals", "No load has written to"),
    ],
)
def test_mistakes_change_nothing(cian, command, database, load, words, table, cause):
    load(0, account_ids="all")
    status, said = command(*words, table=table)
    assert status == 1
    assert cause in said
    assert in_table(database) == in_cian(cian, [DAY], cian.tokens)
    assert database.query("SELECT to_regclass('cals')") == [(None,)]
