"""Every example DAG runs, on real Airflow and real providers."""

import itertools
import json
import os
import re
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.schema import clickhouse_columns
from quickstart import ROOT
from quickstart.cian_sandbox import Answer

EXAMPLES = ROOT / "examples/cian"
DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


@pytest.fixture(
    scope="module", params=["this", *(pytest.param(old, marks=pytest.mark.full) for old in ("2.9", "2.11"))]
)
def runner(request, airflow_python, tmp_path_factory):
    python = Path(sys.executable) if request.param == "this" else airflow_python(request.param)
    home = tmp_path_factory.mktemp("examples")
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
        **dict.fromkeys(("AIRFLOW_HOME", "HOME", "TMPDIR"), str(home)),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    subprocess.run([python.with_name("airflow"), "db", "migrate"], env=env, check=True, capture_output=True)
    command = [python, Path(__file__).with_name("example_runner.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    minutes = itertools.count()

    with (home / "runner.log").open("w") as log, subprocess.Popen(command, env=env, stderr=log, **pipes) as process:

        def run(name, *, days=3, on="2026-03-04", returned=(), conf=None, empty_bigquery=False, **options):
            connections = {name: value for name, value in os.environ.items() if name.startswith("AIRFLOW_CONN_")}
            at = f"{on}T07:{next(minutes):02}:00+03:00"
            order = {
                "file": str(EXAMPLES / name),
                "conf": {"days": days, **(conf or {})},
                "at": at,
                "empty_bigquery": empty_bigquery,
                "returned": returned,
            }
            print(json.dumps(order | {"env": connections, "options": options}), file=process.stdin)
            answer = process.stdout.readline()
            assert answer, (home / "runner.log").read_text()[-3000:]
            return SimpleNamespace(**json.loads(answer))

        yield SimpleNamespace(run=run, home=home)
        process.kill()


def keep_only(cian, days):
    for cabinet, day in itertools.product(cian.tokens, set(DAYS) - set(days)):
        cian.set_reports(cabinet, day, [])


def test_mapped_days(runner, cian, connect):
    connect("cian_default", cian.connection("111"))
    for days in (DAYS, DAYS[:1], []):
        keep_only(cian, days)
        run = runner.run("builder_reports_dag.py", returned=["add_up"])
        spend = {day: sum(record["billingPrice"] or 0 for record in cian.reports("111", day)) for day in days}
        assert (run.state, run.returned["add_up"]) == ("success", spend)
        left = {path.parent.name for path in runner.home.glob("cian_builder_reports/*/*/*")}
        assert left == {".tokens"}  # The next run checks its token against it.
    cian.fail(Answer.error(403, "No"), key=DAYS[1])
    run = runner.run("builder_reports_dag.py")
    assert (run.state, run.tasks["clean_up"]) == ("failed", ["success"])


@pytest.mark.parametrize("runner", ["this"], indirect=True)  # Only this environment has the cloud providers.
@pytest.mark.parametrize("name", ["bq_and_s3_dag.py", "bq_and_s3_dag_v2.py", "bq_and_s3_multi_account_dag.py"])
def test_bigquery_and_s3(runner, cian, connect, bucket, name):
    anonymous = {"is_anonymous": True, "project": "my-project"}
    connect("google_cloud_default", {"conn_type": "google_cloud_platform", "extra": anonymous})
    tables = {cabinet: f"builder_reports_{cabinet}" for cabinet in cian.tokens}
    if "multi" not in name:
        connect("cian_default", cian.connection("111"))
        tables = {"111": "builder_reports"}

    archived = 0
    for days in (DAYS[:2], DAYS[1:2], []):
        keep_only(cian, days)
        run = runner.run(name, days=3, empty_bigquery=days == DAYS[:2])
        assert run.state == "success"
        if days:  # When every day is empty, nothing is cleared.
            partitions = {
                f"{table}${day.replace('-', '')}": [record["id"] for record in cian.reports(cabinet, day)]
                for cabinet, table in tables.items()
                for day in days
            }
            archived = archived + len(partitions) if "multi" in name else len(partitions)
        assert run.bigquery == partitions
        assert [len(content.splitlines()) for content in bucket.contents().values()] == [8] * archived
        skipped = {task.rpartition(".")[2] for task, states in run.tasks.items() if "skipped" in states}
        assert skipped == (set() if days or "v2" in name else {"to_gcs", "to_bigquery", "to_s3"})
        assert not list(runner.home.glob("cian_*/**/*.json"))
        if len(days) == 1 and "v2" not in name:
            marked = runner.run(name, days=2, mark_success_pattern=r"(.*\.)?collect")
            assert (marked.state, marked.bigquery, len(bucket.contents())) == ("success", run.bigquery, archived)

    cian.fail(Answer.error(403, "No"), key=DAYS[2])
    assert runner.run(name, days=1).state == "failed"


def test_postgres(runner, cian, database):
    # The query looks a week back, and on Airflow 2 a test run begins at its logical date.
    on, day = (str(datetime.now(timezone.utc).date() - timedelta(days=back)) for back in (1, 2))
    assert runner.run("postgres_dag.py", on=on, returned=["rebilled"]).returned == {"rebilled": []}
    first, *rest = cian.reports("222", day)
    cian.set_reports("222", day, [first | {"billingPrice": (first["billingPrice"] or 0) + 250}, *rest])
    run = runner.run("postgres_dag.py", on=on, returned=["rebilled"])
    [row] = run.returned["rebilled"]
    assert (row["__data__"] if isinstance(row, dict) else row) == ["222", 1, 250]

    for back in (2, 3):
        cian.set_reports("222", str(datetime.now(timezone.utc).date() - timedelta(days=back)), [])
    assert runner.run("postgres_dag.py", on=on).state == "failed"
    assert runner.run("postgres_dag.py", on=on, conf={"allow_mass_change": ["222"]}).state == "success"


def test_excel(runner, cian):
    path = runner.run("excel_dag.py", returned=["workbook"]).returned["workbook"]
    assert runner.run("excel_dag.py", on="2026-03-11", returned=["workbook"]).returned["workbook"] != path
    assert Path(path).parent == runner.home / "cian/reports"
    assert openpyxl.load_workbook(path)["Обращения"].max_row == 1 + 2 * 3 * 8


def test_the_monthly_workbook(runner, cian, load):
    cian.set_reports("111", DAYS[0], [])
    load(0, DAYS[:2], table="cian_calls")
    conf = {"first_day": DAYS[1], "last_day": DAYS[1]}
    path = runner.run("monthly_workbook_dag.py", conf=conf, returned=["workbook"]).returned["workbook"]
    book = openpyxl.load_workbook(path)
    assert [cell.value for cell in book["Сравнение"][2]][:3] == ["Обращения", 8, 0]
    assert "Перерасчёты" in book


@pytest.mark.parametrize("runner", ["this"], indirect=True)  # Only this environment has ClickHouse's provider.
def test_clickhouse_after_the_upgrade_step(runner, cian, clickhouse):
    clickhouse.query("CREATE TABLE cian_calls (id String) ENGINE = MergeTree ORDER BY id")
    assert runner.run("clickhouse_dag.py").state == "failed"
    [upgrade_step] = re.findall("RENAME TABLE .*", (ROOT / "docs/cian/clickhouse.md").read_text())
    clickhouse.query(upgrade_step)
    assert runner.run("clickhouse_dag.py").state == "success"

    keep_only(cian, DAYS[:2])
    assert runner.run("clickhouse_dag.py").state == "success"
    records = [record for cabinet in cian.tokens for day in DAYS for record in cian.reports(cabinet, day)]
    spend = sum(record["billingPrice"] or 0 for record in records)
    assert clickhouse.query("SELECT count(), sum(billing_price) FROM cian_calls") == [(32, spend)]


def test_the_snapshot_queries(cian, clickhouse, run_at, tmp_path):
    layout = {"add_account_id": True, "add_snapshot_ts": True}
    clickhouse.query(f"CREATE TABLE cian_call_history ({clickhouse_columns(**layout)}) ENGINE = Memory")
    clickhouse.query(
        "CREATE TABLE cian_snapshots (account_id String, date Date, snapshot_ts DateTime('UTC')) ENGINE = Memory"
    )

    def append_snapshot(hour, days):
        for cabinet, day in itertools.product(cian.tokens, days):
            options = {"date": day, "account_id": cabinet, "base_dir": tmp_path, "output_format": "parquet"}
            if file := CianBuilderReportsOperator(task_id="t", **options, **layout).execute(run_at(hour)):
                clickhouse.query(f"INSERT INTO cian_call_history FROM INFILE '{file['path']}' FORMAT Parquet")
            clickhouse.query(f"INSERT INTO cian_snapshots VALUES ('{cabinet}', '{day}', '2026-04-01 0{hour}:00:00')")

    call = {"id": "a", "date": f"{DAYS[1]}T10:00:00", "billingPrice": 100}
    cian.set_reports("111", DAYS[1], [call, call | {"id": "b"}, call | {"id": "c"}])
    cian.set_reports("222", DAYS[1], [call])
    append_snapshot(0, DAYS[:2])
    cian.set_reports("111", DAYS[1], [call | {"billingPrice": 70.5}, call | {"id": "b"}])
    cian.set_reports("222", DAYS[1], [])
    append_snapshot(1, DAYS[1:])

    latest = (EXAMPLES / "sql/latest_snapshot.sql").read_text()
    assert sorted(clickhouse.query(f"SELECT account_id, date, id, billing_price FROM ({latest})")) == sorted(
        (cabinet, day, str(record["id"]), record["billingPrice"])
        for cabinet, day in itertools.product(cian.tokens, DAYS)
        for record in cian.reports(cabinet, day)
    )
    assert clickhouse.query((EXAMPLES / "sql/price_history.sql").read_text()) == [
        ("111", DAYS[1], "a", [100, 70.5]),
        ("111", DAYS[1], "c", [100, 0]),
        ("222", DAYS[1], "a", [100, 0]),
    ]


def test_clickhouse_reads_json_and_parquet_alike(cian, clickhouse, run_at, tmp_path):
    layout = {"add_account_id": True, "add_snapshot_ts": True}
    for ours, theirs in (("json", "JSONEachRow"), ("parquet", "Parquet")):
        options = {"date": DAYS[0], "account_id": "111", "base_dir": tmp_path, "output_format": ours}
        path = CianBuilderReportsOperator(task_id="t", **options, **layout).execute(run_at(0))["path"]
        clickhouse.query(f"CREATE TABLE {ours}_calls ({clickhouse_columns(**layout)}) ENGINE = Memory")
        setting = "SETTINGS date_time_input_format = 'best_effort'"
        clickhouse.query(f"INSERT INTO {ours}_calls FROM INFILE '{path}' {setting} FORMAT {theirs}")
    assert clickhouse.query("SELECT * FROM json_calls") == clickhouse.query("SELECT * FROM parquet_calls")
    assert clickhouse.query("SELECT datetime, billing_price, snapshot_ts FROM json_calls") == [
        (record["date"][:19].replace("T", " "), record["billingPrice"], "2026-04-01 00:00:00")
        for record in cian.reports("111", DAYS[0])
    ]


@pytest.mark.parametrize("readme", ["README.md", "README.ru.md"])
def test_the_readme_shows_the_first_dag(readme):
    assert (EXAMPLES / "first_dag.py").read_text() in (ROOT / "packages/airflow-provider-cian" / readme).read_text()
