import csv
import io
from datetime import date, datetime, timezone
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_cian import schema
from airflow_provider_cian.destinations.files.csv_writer import write_csv


def csv_cells(texts, **options):
    out = io.BytesIO()
    fields = [schema.ACCOUNT_ID, schema.ACCOUNT_ID]
    write_csv(out, fields, [{"account_id": texts}], **options)
    return [row[0] for row in csv.reader(io.StringIO(out.getvalue().decode(), newline=""))][1:]


def test_csv_tells_null_from_empty_text(serve, run_day):
    serve({"actionType": "", "searcherPhone": "+70000000001", "billingPrice": -0.5, "hasClaim": True})
    header, line, end = Path(run_day(output_format="csv", add_snapshot_ts=True)["path"]).read_bytes().split(b"\r\n")
    assert header.decode().split(",") == schema.field_names()
    assert line == b'7,,,"2026-03-01","2026-03-01T10:00:00+03:00","","+70000000001",,,,,,,,,-0.5,True,False'
    assert end == b""


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "+1+1", " =1", "\t1", "\r1", "+1\n=2"])
def test_formulas_get_an_apostrophe(text):
    assert csv_cells(["ok", text]) == ["ok", "'" + text]
    assert csv_cells([text], exact=True) == [text]


@pytest.mark.parametrize("text", ["+70000000001", "+7 (000) 000-00-01", "-5.5", "a=b", "null", "a,b", 'a"b', "a\\b"])
def test_other_text_is_untouched(text):
    assert csv_cells([text, None]) == [text, ""]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, database=None)
@given(st.lists(st.none() | st.lists(st.sampled_from(["null", *'a,"\\\r\n=+1 я'])).map("".join), min_size=1))
def test_any_text_survives_csv(texts):
    assert csv_cells(texts, exact=True) == [text or "" for text in texts]
    assert csv_cells(texts) == [csv_cells([text, "\\"])[0] for text in texts]


def test_parquet_is_typed_and_equals_json(run_day, rows_of):
    options = {"add_account_id": True, "add_snapshot_ts": True}
    table = pq.read_table(run_day(output_format="parquet", **options)["path"])
    assert table.column_names == schema.field_names(**options)
    assert table.to_pylist() == [
        row
        | {
            "id": str(row["id"]),
            "date": date(2026, 3, 1),
            "datetime": datetime.fromisoformat(row["datetime"]),
            "snapshot_ts": datetime(2026, 3, 10, 1, 2, 3, tzinfo=timezone.utc),
        }
        for row in rows_of(run_day(**options))
    ]


def test_parquet_types_do_not_depend_on_the_data(serve, run_day):
    full = pq.read_schema(run_day(output_format="parquet")["path"])
    serve({})
    assert pq.read_schema(run_day(output_format="parquet")["path"]) == full


def test_bigquery_fields_match_existing_tables():
    fields = schema.bigquery_fields(add_account_id=True, add_snapshot_ts=True)
    assert [field["name"] for field in (*fields[:2], fields[-1])] == ["id", "account_id", "snapshot_ts"]
    assert {field["mode"] for field in fields} == {"NULLABLE"}
    assert {field["name"]: field["type"] for field in fields if field["type"] != "STRING"} == {
        "date": "DATE",
        **dict.fromkeys(["newbuilding_id", "call_duration"], "INTEGER"),
        **dict.fromkeys(["tariff_price", "auction_bet", "cashback_spent", "billing_price"], "FLOAT"),
        **dict.fromkeys(["has_claim", "is_targeted"], "BOOLEAN"),
    }
