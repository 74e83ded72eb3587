"""What must hold for any timestamp, id or record. Seeded; set PROPERTY_EXAMPLES for a longer search."""

import csv
import io
import os
import re
import shutil
import unicodedata
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from airflow_provider_cian.accounts import sanitize_id
from airflow_provider_cian.api.privacy import without_phones
from airflow_provider_cian.api.values import read_moment, read_moments
from airflow_provider_cian.collection.days import choose_range
from airflow_provider_cian.operators.context import read_context
from airflow_provider_cian.schema import FLAG, ID, INTEGER, MOMENT, MONEY, PHONE, RECORD, TEXT

seeded = settings(
    max_examples=int(os.environ.get("PROPERTY_EXAMPLES", 25)),
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Shrinking takes minutes when each example is a collection.
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
MOSCOW = timezone(timedelta(hours=3))


@st.composite
def moments(draw):
    """A moment in one of its spellings, and as it must be stored."""
    seconds = draw(st.integers(0, 2**32))
    minutes = draw(st.just(180) | st.just(0) | st.integers(-12 * 60, 14 * 60))
    local = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=minutes))).isoformat(draw(st.sampled_from("T ")))
    offsets = [local[19:], local[19:].replace(":", ""), *{180: [""], 0: ["Z"]}.get(minutes, [])]
    fraction = draw(st.just("") | st.text("0123456789", min_size=1, max_size=12).map(".{}".format))
    return local[:19] + fraction + draw(st.sampled_from(offsets)), datetime.fromtimestamp(seconds, MOSCOW).isoformat()


@seeded
@given(st.lists(moments(), max_size=3))
def test_any_spelling_of_a_moment_gives_the_same_second_in_moscow(pairs):
    assert read_moments([sent for sent, _ in pairs]) == [stored for _, stored in pairs]


@seeded
@given(moments(), st.integers(0, 30), st.sampled_from([*"0123456789-+:.TZ ٣\n", ""]))
def test_the_fast_reader_takes_no_moment_that_the_careful_one_refuses(pair, place, typo):
    def outcome(read):
        try:
            return read(pair[0][:place] + typo + pair[0][place + 1 :])
        except ValueError:
            return "refused"

    assert outcome(lambda text: read_moments([text])[0]) == outcome(read_moment)


@seeded
@given(st.integers(0, 2**32), st.integers(1, 400))
def test_a_lookback_is_the_range_that_ends_yesterday_in_moscow(seconds, count):
    today = datetime.fromtimestamp(seconds + 3 * 3600, timezone.utc).date()
    context = {"run_id": "run", "logical_date": datetime.fromtimestamp(seconds, timezone.utc)}
    run = read_context(SimpleNamespace(dag_id="dag", task_id="task", retries=0), context)
    days = choose_range(run, lookback_days=count).days
    assert days == [str(today - timedelta(days=back)) for back in range(count, 0, -1)]
    assert days == choose_range(run, date_from=f"{today - timedelta(days=count):%d.%m.%Y}", date_to=days[-1]).days


texts = st.text(max_size=12) | st.lists(
    st.sampled_from([*"\"',\\/\r\n\t =+-@.7я", "..", "null", "\\.", "и\u0306", "\u2028"]), max_size=5
).map("".join)
ids = texts.filter(str.strip)


@seeded
@given(ids)
def test_a_sanitised_id_is_one_safe_name_however_it_is_typed(text):
    name = sanitize_id(text)
    assert re.fullmatch(r"[\w-]+", name)
    assert sanitize_id(name) == sanitize_id(f" {unicodedata.normalize('NFD', text)}\n") == name


@seeded
@given(account_id=ids, run_id=ids)
def test_a_file_is_two_folders_below_base_dir_whatever_the_ids(
    cian, connect, run_day, context, tmp_path, account_id, run_id
):
    connect(host=cian.url, extra={"accounts": [{"id": account_id, "token": cian.tokens["111"]}]})
    context["run_id"] = run_id
    path = Path(run_day(account_id=account_id, base_dir=tmp_path / "base")["path"])
    assert path.resolve().parents[2] == tmp_path / "base"
    assert list(tmp_path.rglob("*.json")) == [path]
    shutil.rmtree(tmp_path / "base")


@seeded
@given(
    st.sampled_from(["+7", "8", "7", ""]),
    st.text("0123456789", min_size=10, max_size=10),
    st.sampled_from(["xxxxxxxxxx", " (xxx) xxx_xx_xx", "_xxx_xxx_xx_xx", "(xxx)xxx_xxxx"]),
    st.sampled_from([" ", "-", ".", " - ", "\xa0", "\u2011", "\u2013", "\u2212"]),
)
def test_a_phone_is_blanked_out_however_it_is_grouped(prefix, digits, shape, gap):
    phone = prefix + shape.replace("x", "{}").replace("_", gap).format(*digits)
    assert not re.search(r"\d", without_phones(f"No call from {phone}, sorry"))


whole_numbers = st.integers(-(2**63), 2**63 - 1)
VALUES = {
    ID: st.integers() | ids,
    MOMENT: moments(),
    TEXT: st.none() | texts,
    PHONE: st.none() | texts,
    INTEGER: st.none() | whole_numbers,
    MONEY: st.none() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False),
    FLAG: st.none() | st.booleans(),
}
SENT = [field for field in RECORD if field.key]
FROM_CSV = {INTEGER: int, MONEY: float, FLAG: {"True": True, "False": False}.get}


@seeded
@given(records=st.lists(st.fixed_dictionaries({field: VALUES[field.kind] for field in SENT}), min_size=1, max_size=4))
def test_json_csv_and_parquet_all_hold_what_was_sent(serve, run_day, rows_of, monkeypatch, records):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("airflow_provider_cian.api.records.BATCH_ROWS", 3)
    serve(*({f.key: value[0] if f.kind == MOMENT else value for f, value in record.items()} for record in records))

    exact = rows_of(run_day())
    sent = [{f.name: value[1] if f.kind == MOMENT else value for f, value in record.items()} for record in records]
    assert [{name: repr(row[name]) for name in sent[0]} for row in exact] == [
        {name: repr(value) for name, value in row.items()} for row in sent
    ]
    assert [row["is_targeted"] for row in exact] == [(row["billing_price"] or 0) > 0 for row in sent]

    typed = parquet.read_table(run_day(output_format="parquet")["path"]).to_pylist()
    for row in typed:
        row.update(date=str(row["date"]), datetime=row["datetime"].astimezone(MOSCOW).isoformat())
    assert typed == [row | {"id": str(row["id"])} for row in exact]

    # Python 3.10's reader refuses NUL.
    text = Path(run_day(output_format="csv")["path"]).read_bytes().decode().replace("\0", "␀")
    for cells, row in zip(csv.DictReader(io.StringIO(text, newline="")), exact, strict=True):
        for field in RECORD:
            cell, value = cells[field.name], row[field.name]
            if isinstance(value, str):
                value = value.replace("\0", "␀")
                assert cell in ((value, f"'{value}") if re.match(r"[\s=@+-]", value) else (value,))
                assert not re.match(r"[=@]|[+-].*[a-z]", cell)
            else:
                assert (FROM_CSV.get(field.kind, int)(cell) if cell else None) == value
