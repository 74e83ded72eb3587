import hmac
from pathlib import Path

import pytest
from airflow.exceptions import AirflowException

HASH = hmac.digest(b"made-up-key", b"70001234567", "sha256").hex()


@pytest.fixture
def with_key(cian, connect):
    connect(**cian.connection("111"), extra={"phone_key": "made-up-key"})


@pytest.mark.usefixtures("with_key")
@pytest.mark.parametrize(
    ("phones", "stored"), [("keep", "+70001234567"), ("mask", "+•••••••4567"), (" Hash", HASH), ("drop", None)]
)
def test_each_setting(serve, run_day, rows_of, phones, stored):
    serve({"searcherPhone": "+70001234567"})
    [row] = rows_of(run_day(phones=phones))
    assert (row["searcher_phone"], row["searcher_ct_phone"]) == (stored, None)


@pytest.mark.usefixtures("with_key")
def test_every_spelling_of_a_number_has_one_hash(serve, run_day, rows_of):
    spellings = ("+7 (000) 123-45-67", "80001234567", "0001234567", 70001234567)
    serve(*({"searcherPhone": phone} for phone in spellings))
    assert {row["searcher_phone"] for row in rows_of(run_day(phones="hash"))} == {HASH}


@pytest.mark.usefixtures("with_key")
def test_a_hidden_number_gets_no_hash_that_would_match_another(serve, run_day, rows_of):
    serve(*({"searcherPhone": phone, "builderSipUri": "sip:1@pbx"} for phone in ("anonymous", "-", "+7900***4567")))
    rows = rows_of(run_day(phones="hash"))
    assert {(row["searcher_phone"], len(row["builder_sip_uri"])) for row in rows} == {(None, 64)}


@pytest.mark.usefixtures("with_key")
@pytest.mark.parametrize("phones", ["mask", "hash", "drop"])
def test_no_field_keeps_a_number(run_range, phones):
    for day in run_range(phones=phones, output_format="csv"):
        assert "+7000" not in Path(day["path"]).read_text()


def test_bad_settings_are_refused_before_any_request(cian, run_day):
    with pytest.raises(ValueError, match="keep, mask, hash, drop"):
        run_day(phones="hide")
    with pytest.raises(AirflowException, match="needs 'phone_key' in Extra"):
        run_day(phones="hash")
    assert cian.count() == 0
