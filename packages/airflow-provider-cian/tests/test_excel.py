import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian._compat import AirflowFailException
from airflow_provider_cian.api.values import MOSCOW
from airflow_provider_cian.collection.days import DayRange
from airflow_provider_cian.collection.worker import DAYS_IN_FLIGHT
from airflow_provider_cian.destinations.workbook import spool
from airflow_provider_cian.destinations.workbook.previous import period_before
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator
from quickstart.cian_sandbox import REPORTS, Answer

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


@pytest.fixture
def workbook(cian, context, tmp_path):
    def workbook(**options):
        path = tmp_path / "reports/cian.xlsx"
        options = {"date_from": DAYS[0], "date_to": DAYS[0], "path": path, "language": "en", **options}
        options.setdefault("compare", False)
        assert CianToExcelOperator(task_id="t", **options).execute(context) == str(path)
        return openpyxl.load_workbook(path)

    return workbook


def records(book):
    header, *rows = book["Records"].iter_rows()
    return [{heading.value: cell for heading, cell in zip(header, row, strict=True)} for row in rows]


def measures(reports):
    prices = [report["billingPrice"] for report in reports if report["billingPrice"]]
    return pytest.approx((len(reports), len(prices), sum(prices), sum(prices) / len(prices) if prices else None))


def test_totals_equal_the_source(cian, workbook, tmp_path):
    for cabinet in cian.tokens:
        cian.set_reports(cabinet, DAYS[1], [])
    book = workbook(account_ids="all", date_to=DAYS[-1])
    source = [r | {"cabinet": c, "day": d} for c in cian.tokens for d in DAYS for r in cian.reports(c, d)]

    expected = {("Total", None): measures(source)}
    for cabinet in cian.tokens:
        own = [r for r in source if r["cabinet"] == cabinet]
        expected[cabinet, "Cabinet total"] = measures(own)
        for building, name in cian.names.items():
            expected[cabinet, name] = measures([r for r in own if r["newbuildingId"] == building])
    summary = book["Summary"].iter_rows(min_row=20, values_only=True)
    assert {(row[0], row[1] or None): row[2:] for row in summary} == expected
    assert {str(row[0].date()): row[1:5] for row in book["By day"].iter_rows(min_row=2, values_only=True)} == {
        day: measures([r for r in source if r["day"] == day]) for day in DAYS
    }
    assert [str(row["Day"].value.date()) for row in records(book)] == sorted(r["day"] for r in source)
    assert book["Records"].auto_filter.ref == f"A1:S{len(source) + 1}"
    with zipfile.ZipFile(tmp_path / "reports/cian.xlsx") as parts:
        assert "'By day'!$D$2:$D$4" in parts.read("xl/charts/chart1.xml").decode()


def test_cells_have_real_types_and_phones_are_masked(serve, workbook):
    serve({"id": 2**60, "billingPrice": 10.5, "searcherPhone": "+70001234567", "builderSipUri": "sip:70001234567@x"})
    [row] = records(workbook())
    assert row["ID"].value == str(2**60)
    assert row["Time (Moscow)"].value == datetime.fromisoformat("2026-03-01T10:00:00")
    assert (row["Billed, ₽"].value, row["Tariff, ₽"].value, row["Targeted"].value) == (10.5, None, "yes")
    assert (row["Caller's phone"].value, row["Our SIP address"].value) == ("+•••••••4567", "sip:•••••••4567@x")
    assert records(workbook(show_phones=True))[0]["Caller's phone"].value == "+70001234567"


@pytest.mark.parametrize("text", ["=1+1", "{=1+1}", "http://a.example", "007", "<r><t>x</t></r>", "<r>&</r>", " {0} "])
def test_text_stays_text(cian, serve, workbook, text):
    cian.names[5001] = text
    serve({"newbuildingId": 5001})
    book = workbook()
    for cell in (records(book)[0]["Building"], book["Summary"]["B21"]):
        assert (cell.value, cell.data_type, cell.hyperlink) == (text, "s", None)


def test_text_that_xml_cannot_hold_gets_excels_spelling(serve, workbook, tmp_path):
    serve({"builderSipUri": "a\0\r_x0041_\uffff", "actionType": "x" * 40_000})
    [row] = records(workbook(show_phones=True))
    assert row["Type"].value == "x" * 32_767
    with zipfile.ZipFile(tmp_path / "reports/cian.xlsx") as parts:
        assert b">a_x0000__x000D__x005F_x0041__xFFFF_<" in parts.read("xl/worksheets/sheet4.xml")


def test_a_cell_is_never_overfull_or_rounded(cian, serve, workbook):
    building = 2**63 - 1
    cian.names[building] = "🏠" * 20_000
    serve({"id": 10**30, "newbuildingId": building, "callDuration": 61})
    book = workbook()
    [row] = records(book)
    assert (row["ID"].value, row["Building ID"].value, row["Duration, s"].value) == (str(10**30), str(building), 61)
    assert row["Building"].value == book["Summary"]["B21"].value == "🏠" * 16_383


def test_every_record_has_its_row_across_batches(serve, workbook):
    serve(*({"id": number, "billingPrice": number} for number in range(1, 1202)))
    sheet = workbook()["Records"]
    assert [(row[0], row[16]) for row in sheet.iter_rows(min_row=2, values_only=True)] == [
        (str(number), number) for number in range(1, 1202)
    ]


def test_buildings_across_cabinets_beside_the_previous_period(cian, workbook):
    def contact(building, action_type, price):
        return {"id": 1, "date": "2026-03-01T10:00:00", "newbuildingId": building, "actionType": action_type} | {
            "billingPrice": price
        }

    cian.set_reports("111", DAYS[1], [contact(5001, "call", 100), contact(5001, "call", 0), contact(7, None, 30)])
    cian.set_reports("222", DAYS[1], [contact(5001, "chat", 20)])
    cian.set_reports("111", DAYS[0], [contact(5001, "call", 80)])
    cian.set_reports("222", DAYS[0], [contact(5002, "chat", 20)])
    book = workbook(account_ids=["111", "222"], date_from=DAYS[1], date_to=DAYS[1], compare=True)

    assert list(book["By building"].iter_rows(min_row=2, values_only=True)) == [
        ("Total", 4, 3, 150, 50, 2, 100, 1, 20, 100, 0.5),
        (cian.names[5001], 3, 2, 120, 60, 2, 100, 1, 20, 80, 0.5),
        ("Неизвестно (7)", 1, 1, 30, 30, 0, 0, 0, 0, 0, None),
        (cian.names[5002], 0, 0, 0, None, 0, 0, 0, 0, 20, -1),
    ]
    comparison = {row[0]: row[1:] for row in book["Comparison"].values}
    assert comparison["All cabinets"] == (DAYS[1], DAYS[0], "Change")
    assert (comparison["Spend, ₽"], comparison["Spend on calls, ₽"]) == ((150, 100, 0.5), (100, 80, 0.25))
    subtotals = [row for row in book["Summary"].values if row[1] == "Cabinet total"]
    assert [(row[0], *row[-2:]) for row in subtotals] == [("111", 80, 0.625), ("222", 20, 0)]
    assert len(records(book)) == 4
    fetched = datetime.fromisoformat(book["Summary"]["A2"].value.removeprefix("Fetched from Cian: ")[:16])
    assert timedelta(0) <= datetime.now(MOSCOW) - fetched.replace(tzinfo=MOSCOW) < timedelta(minutes=10)


@pytest.mark.parametrize(
    ("period", "before"),
    [
        ("2026-03-01 2026-03-31", "2026-02-01 2026-02-28"),
        ("2026-01-01 2026-03-31", "2025-10-01 2025-12-31"),
        ("2026-03-01 2026-03-07", "2026-02-22 2026-02-28"),
    ],
)
def test_the_previous_period(period, before):
    def read(text):
        return DayRange(*map(date.fromisoformat, text.split()))

    assert period_before(read(period)) == read(before)


def test_an_empty_period_in_russian(serve, workbook):
    serve()
    book = workbook(language="RU")
    assert book.sheetnames == ["Сводка", "По ЖК", "По дням", "Обращения"]
    assert [book["Сводка"][cell].value for cell in ("A20", "C20", "E20")] == ["Итого", 0, 0]


def test_a_failed_day_gives_no_workbook_and_the_retry_a_whole_one(cian, workbook, tmp_path):
    cian.fail("500", times=4, key=DAYS[1])
    with pytest.raises(AirflowException, match=DAYS[1]):
        workbook(date_to=DAYS[-1])
    assert list(tmp_path.iterdir()) == []
    assert len(records(workbook(date_to=DAYS[-1]))) == 18


@pytest.mark.parametrize("fault", ["500", Answer.error(400, "Too old"), Answer.error(403, "Forbidden")])
def test_a_failed_day_of_the_previous_period_costs_only_the_comparison(cian, workbook, caplog, fault):
    cian.fail(fault, times=99, key="2026-02-27")
    book = workbook(date_to=DAYS[-1], compare=True)
    assert book.sheetnames == ["Summary", "By building", "By day", "Records"]
    assert list(book["Summary"].values)[2:] == list(workbook(date_to=DAYS[-1])["Summary"].values)[2:]
    assert any("no comparison" in message and "2026-02-27" in message for message in caplog.messages)


@pytest.mark.parametrize(
    ("fault", "try_number", "is_retried"), [("500", 2, True), ("500", 3, False), (Answer.error(403, "No"), 1, False)]
)
def test_the_comparison_is_given_up_only_when_no_retry_can_help(cian, context, workbook, fault, try_number, is_retried):
    vars(context["ti"]).update(try_number=try_number, max_tries=2)
    cian.fail(fault, times=4, key="2026-02-28")
    if is_retried:
        with pytest.raises(AirflowException, match="status 500"):
            workbook(compare=True, retries=2)
    assert ("Comparison" in workbook(compare=True, retries=2)) is is_retried


def test_refusals(workbook, monkeypatch, tmp_path):
    with pytest.raises(AirflowException, match=r"ends in \.xlsx"):
        workbook(path=str(tmp_path))
    with pytest.raises(ValueError, match="show_phones"):
        workbook(show_phones="false")
    with pytest.raises(ValueError, match="language"):
        workbook(language="de")
    monkeypatch.setattr(spool, "MAX_ROWS", 5)
    with pytest.raises(AirflowException, match="shorter range"):
        workbook()


def test_a_full_sheet_stops_every_cabinet_at_once(cian, workbook, monkeypatch):
    monkeypatch.setattr("airflow_provider_cian.destinations.workbook.spool.MAX_ROWS", 10)
    with pytest.raises(AirflowFailException, match="shorter range") as caught:
        workbook(account_ids="all", date_from="2026-01-01", date_to="2026-12-31")
    assert cian.count(path=REPORTS) <= 2 * 3 * DAYS_IN_FLIGHT
    assert "\n" not in str(caught.value)
