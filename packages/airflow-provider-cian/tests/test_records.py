import json

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.api import records as reading
from quickstart.cian_sandbox import NEWBUILDING, Answer

FULL = {
    "id": "c-1", "newbuildingId": 5001, "date": "2026-02-28T23:59:59.99999", "actionType": "call",
    "searcherPhone": "+70000000001", "searcherCtPhone": "+70000000002", "builderUserCtPhone": "+70000000003",
    "builderUserPhone": "+70000000004", "builderSipUri": "sip:a@b.example", "callDuration": 61,
    "tariffPrice": 3000, "auctionBet": 0.1, "cashbackSpent": 0, "billingPrice": 3000.1, "hasClaim": False,
}  # fmt: skip


@pytest.fixture
def read(serve, run_day, rows_of):
    def read(**change):
        serve(change)
        return rows_of(run_day())[0]

    return read


def test_the_exact_line(serve, run_day, tmp_path):
    serve(FULL)
    run_day(add_snapshot_ts=True)
    assert (tmp_path / "111/manual__1/2026-03-01.json").read_text(encoding="utf-8") == (
        '{"id":"c-1","newbuilding_id":5001,"newbuilding_name":"ЖК «Северный квартал»","date":"2026-03-01",'
        '"datetime":"2026-02-28T23:59:59+03:00","action_type":"call","searcher_phone":"+70000000001",'
        '"searcher_ct_phone":"+70000000002","builder_user_ct_phone":"+70000000003",'
        '"builder_user_phone":"+70000000004","builder_sip_uri":"sip:a@b.example","call_duration":61,'
        '"tariff_price":3000,"auction_bet":0.1,"cashback_spent":0,"billing_price":3000.1,"has_claim":false,'
        '"is_targeted":true,"snapshot_ts":"2026-03-10T01:02:03"}\n'
    )


def test_the_forgiving_reader_agrees_with_the_fast_one(cian, serve, run_day, rows_of):
    records = [FULL, {"actionType": ""}, *cian.reports("111", "2026-03-02")]
    serve(*records)
    fast = rows_of(run_day())
    serve(*records, {"billingPrice": "1"})
    assert json.dumps(rows_of(run_day())[:-1]) == json.dumps(fast)


def test_absent_values_stay_null(read, cian):
    row = read()
    assert {name for name, value in row.items() if value is not None} == {"id", "date", "datetime", "is_targeted"}
    assert row["is_targeted"] is False
    assert cian.count(path=NEWBUILDING) == 0


@pytest.mark.parametrize(
    "sent",
    [
        "2026-03-01T01:02:03",
        "2026-03-01T01:02:03.9",
        "2026-03-01T01:02:03.999999999+03:00",
        "2026-03-01 01:02:03",
        " 2026-03-01 01:02:03,5 +0300",
        "2026-02-28T22:02:03Z",
        "2026-02-28t22:02:03.12345z",
        "2026-03-01T03:32:03+05:30",
        "2026-02-28T17:02:03-05",
    ],
)
def test_moments(read, sent):
    assert read(date=sent)["datetime"] == "2026-03-01T01:02:03+03:00"


@pytest.mark.parametrize(
    ("key", "sent", "name", "expected"),
    [
        ("billingPrice", "1500.00", "billing_price", 1500.0),
        ("billingPrice", " 1\xa0500,5 ", "billing_price", 1500.5),
        ("billingPrice", "1500", "billing_price", 1500),
        ("billingPrice", "", "billing_price", None),
        ("billingPrice", "0.00", "is_targeted", False),
        ("billingPrice", -5, "is_targeted", False),
        ("BillingPrice", 5, "billing_price", 5),
        ("billing_price", 5, "billing_price", 5),
        ("hasClaim", "false", "has_claim", False),
        ("hasClaim", "TRUE ", "has_claim", True),
        ("hasClaim", 0, "has_claim", False),
        ("callDuration", 61.0, "call_duration", 61),
        ("newbuildingId", "5001", "newbuilding_name", "ЖК «Северный квартал»"),
        ("newbuildingId", 1, "newbuilding_name", "Неизвестно"),
        ("searcherPhone", 70000000001, "searcher_phone", "70000000001"),
        ("id", "007", "id", "007"),
        ("id", 9007199254740991.0, "id", 9007199254740991),
        ("id", 2**70, "id", 2**70),
    ],
)
def test_everyday_values(read, key, sent, name, expected):
    assert repr(read(**{key: sent})[name]) == repr(expected)


@pytest.mark.parametrize(
    ("key", "sent"),
    [
        *[("billingPrice", bad) for bad in (float("nan"), float("inf"), "NaN", "1,500", "+7000 call", True, [1])],
        *[("date", bad) for bad in (None, "", "2026-03-01", "2026-02-30T10:00:00", "2026-03-01T24:00:00", 17)],
        *[("id", bad) for bad in (None, "", True, 1.5, 9007199254740993.0)],
        ("hasClaim", "maybe"),
        ("callDuration", 1.5),
        ("callDuration", 2**63),
        ("newbuildingId", "9007199254740993.0"),
        ("searcherPhone", {"number": "+70000000001"}),
    ],
)
def test_an_unreadable_value_fails_the_whole_day(serve, run_day, tmp_path, monkeypatch, key, sent):
    monkeypatch.setattr(reading, "BATCH_ROWS", 2)
    serve({}, {}, {key: sent})
    with pytest.raises(AirflowException, match=f"2026-03-01 .*record 3.*'{key}'") as caught:
        run_day()
    assert "7000" not in str(caught.value)
    assert not list(tmp_path.glob("111/*/*"))


def test_a_record_that_is_no_object(cian, run_day):
    cian.fail(Answer.of({"reports": [None]}))
    with pytest.raises(AirflowException, match="record 1 is not"):
        run_day()


def test_repeated_ids_are_kept(serve, run_day, rows_of):
    serve({}, {})
    assert [row["id"] for row in rows_of(run_day())] == [7, 7]


def test_unknown_keys_are_logged_once_by_name(cian, run_range, rows_of, monkeypatch):
    logged = []
    monkeypatch.setattr(reading.log, "warning", lambda message, key: logged.append(key))
    for day in range(1, 6):
        cian.set_reports("111", f"2026-03-0{day}", [FULL | {"utmSource": "x", "a b": [1], "k" * 40: 1}] * 3)
    results = run_range()
    assert sorted(logged) == ["'a b'", "'utmSource'", "a long text"]
    assert {len(row) for result in results for row in rows_of(result)} == {18}
