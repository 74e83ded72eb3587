from datetime import date

import openpyxl
import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian.destinations.workbook import stored
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-04"]


@pytest.fixture
def workbook(run_at, tmp_path):
    def workbook(**options):
        options = {"date_from": DAYS[2], "date_to": DAYS[3], "language": "en", "table": "calls", **options}
        task = CianToExcelOperator(task_id="t", path=tmp_path / "a.xlsx", postgres_conn_id="warehouse", **options)
        return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(task.execute(run_at(9)))}

    return workbook


def test_it_equals_the_workbook_from_cian_and_lists_rebilling(cian, load, workbook):
    first, *rest = cian.reports("222", DAYS[3])
    cian.set_reports("222", DAYS[3], [first | {"billingPrice": 100}, *rest])
    load(0, DAYS, account_ids="all")
    cian.set_reports("222", DAYS[3], [first | {"billingPrice": 70.5}, *rest])
    load(2, DAYS[3:], account_ids="all")
    from_cian = workbook(table=None, account_ids="all")
    cian.requests.clear()
    from_table = workbook()
    assert cian.requests == []

    for sheet in ("Comparison", "By building", "By day"):
        assert from_table[sheet] == from_cian[sheet]
    assert from_table["Summary"][2:] == from_cian["Summary"][2:]
    assert sorted(from_table["Records"], key=str) == sorted(from_cian["Records"], key=str)
    assert "2026-04-01 03:00 — 2026-04-01 05:00" in from_table["Summary"][1][0]
    [(cabinet, building, day, record_id, *prices, _)] = from_table["Re-billing"][1:]
    assert (cabinet, building, str(day.date())) == ("222", cian.names[first["newbuildingId"]], DAYS[3])
    assert (record_id, prices) == (str(first["id"]), [100, 70.5, -29.5])

    one_cabinet = workbook(account_ids=[111])
    assert {row[1] for row in one_cabinet["Records"][1:]} == {"111"}
    assert one_cabinet["Re-billing"][1:] == []


def test_days_that_are_not_loaded_give_no_totals(database, load, workbook):
    with pytest.raises(AirflowException, match="No load has written"):
        workbook()
    load(0, DAYS[1:3])
    with pytest.raises(AirflowException, match=f"lacks 1 day.* '111', {DAYS[3]}"):
        workbook()
    with pytest.raises(AirflowException, match=r"lacks 31 day.* 2025-01-01 to 2025-01-31"):
        workbook(date_from="2025-01-01", date_to="2025-01-31")
    load(1, DAYS[3:])
    assert "Comparison" not in workbook()
    database.query("DELETE FROM calls WHERE date = %s", DAYS[2])
    with pytest.raises(AirflowException, match=f"lacks 1 day.* '111', {DAYS[2]}"):
        workbook()


def test_a_cabinet_whose_loads_have_stopped_is_not_left_out(load, workbook):
    load(0, DAYS[:2], account_ids="all")
    load(1, DAYS[2:], account_ids=["111"])
    with pytest.raises(AirflowException, match=r"lacks 2 day.* '222'"):
        workbook()
    assert len(workbook(account_ids=["111"])["Records"]) == 1 + 16


def test_a_day_loaded_before_it_ended_counts_only_while_it_lasts(load, workbook, monkeypatch):
    noon_of_the_last_day = -28 * 24 + 9
    load(noon_of_the_last_day, DAYS)
    with pytest.raises(AirflowException, match=f"1 day.* before they ended, such as {DAYS[3]} of cabinet '111'"):
        workbook()
    with monkeypatch.context() as patch:
        patch.setattr(stored, "today_in_moscow", lambda: date.fromisoformat(DAYS[3]))
        assert "Comparison" in workbook()
    load(0, DAYS[3:])
    assert "Comparison" in workbook()


def test_a_hash_is_not_shown_as_a_masked_number(cian, connect, load, workbook):
    accounts = [{"id": "111", "token": cian.tokens["111"]}]
    connect("cian_default", cian.connection() | {"extra": {"accounts": accounts, "phone_key": "secret"}})
    load(0, DAYS, phones="hash")
    assert {row[7] for row in workbook()["Records"]} == {"Caller's phone", None}
    assert {len(row[7]) for row in workbook(show_phones=True)["Records"][1:]} == {64}
