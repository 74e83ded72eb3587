"""Tokens, a password and phones are planted, every kind of failure is run under a real scheduler, and nothing that
Airflow keeps or prints may hold one."""

import json
import re
import subprocess
from contextlib import closing

import psycopg2
import pytest
from faults.cian_api import FAULTS, ScriptedCian

from airflow_provider_cian.schema import postgres_columns
from quickstart.cian_sandbox import NEWBUILDING, Answer
from quickstart.cluster import Cluster

pytestmark = pytest.mark.full

TOKEN, PHONE = "planted-token", "+7 000 123\u201345\u201367"
ECHO = f"Refused Bearer {TOKEN} for {PHONE} and +70001234567"
SECRET = re.compile(r"planted|sandbox-token|(?<![\w.-])7 ?000 ?\d{3}")
CALL = {"id": 1, "date": "2026-03-01T10:00:00", "searcherPhone": "+70001234567"}
# A day's answer, and what the log must say about it.
ANSWERS = [
    (Answer.error(400, ECHO), "status 400: Refused Bearer *** for [phone] and [phone]"),
    (Answer.error(500, ECHO), "status 500 after 4 attempts"),
    (Answer.error(200, ECHO), "it lists errors"),
    (Answer(200, f"<html>{ECHO}</html>".encode()), "an HTML page"),
    (Answer(200, Answer.of({"reports": [CALL]}).body[:-3]), "cut short or malformed"),
    (Answer(302, headers={"Location": f"/{TOKEN}/+70001234567?token={TOKEN}"}), "redirects"),
    (FAULTS["reset"], "was reset"),
    (FAULTS["stall"], "timed out"),
    (Answer.of({"reports": [CALL | {"billingPrice": ECHO}]}), "'billingPrice' is not a number"),
    (Answer.of({"reports": [CALL | {ECHO: 1}]}), "a key that is not collected"),
    (Answer.of({"reports": [CALL | {"newbuildingId": 9}]}), "get-newbuilding"),
]
ACCOUNTS = [{"id": "1", "token": "planted-1"}, {"id": "2", "token": "planted 2"}, {"id": "3", "token": "planted-1"}]
# A task's operator and parameters, and what its log must say.
FILES, TABLE, BOOK = "CianBuilderReportsRangeOperator", "CianToPostgresOperator", "CianToExcelOperator"
TASKS = {
    "sound": (FILES, {"base_dir": "~/out"}, ["Collected 1 of 1"]),
    "answers": (
        FILES,
        {"base_dir": "~/out", "date_from": "2026-03-01", "date_to": f"2026-03-{len(ANSWERS)}"},
        [cause for _, cause in ANSWERS],
    ),
    "tokens": (
        FILES,
        {"base_dir": "~/out", "cian_conn_id": "bad", "account_ids": ["1", "2", "4"]},
        ["the same token", "holds a space", "not in Extra"],
    ),
    "refused": (BOOK, {"path": "~/a.xlsx", "cian_conn_id": "bad"}, ["status 401"]),
    "extra": (FILES, {"cian_conn_id": "misspelt", "account_ids": "all"}, ["under 'acounts'"]),
    "host": (FILES, {"cian_conn_id": "misspelt"}, ["no credentials"]),
    "folder": (BOOK, {"path": "~/passwords.json/a.xlsx"}, ["FileExistsError"]),
    "password": (TABLE, {"table": "calls", "postgres_conn_id": "locked"}, ["authentication failed"]),
    "row": (TABLE, {"table": "calls"}, ["violates check constraint"]),
}
DAG_FILE = """
import json, pathlib
from airflow.sdk import DAG
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

with DAG("failures", schedule=None, is_paused_upon_creation=False):
    for name, (operator, options, _) in json.loads(pathlib.Path(__file__).with_suffix(".json").read_text()).items():
        globals()[operator](task_id=name, **{"date_from": "2026-02-01", "date_to": "2026-02-01", **options})
"""


def query(url, statement):
    with closing(psycopg2.connect(url)) as database, database, database.cursor() as cursor:
        cursor.execute(statement)
        return [row for (row,) in cursor] if cursor.description else None


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres):
    home, url = tmp_path_factory.mktemp("airflow"), postgres.create_database("cian_secrets")
    cluster = Cluster(home, database_url=url, services=["api"], env={"HOME": str(home)})
    cluster.database_url = url
    (cluster.dags / "failures.py").write_text(DAG_FILE)
    (cluster.dags / "failures.json").write_text(json.dumps(TASKS))
    # PostgreSQL quotes the whole row when a constraint refuses it.
    query(
        postgres.create_database("cian_warehouse"),
        f"""CREATE TABLE calls ({postgres_columns(add_account_id=True)}, CHECK (id = ''));
        CREATE ROLE loader LOGIN SUPERUSER PASSWORD 'planted-sql'""",
    )
    warehouse = {"conn_type": "postgres", "host": postgres.host, "port": postgres.port, "schema": "cian_warehouse"}
    with ScriptedCian(buildings=2) as cian, cluster:
        cian.tokens["111"] = TOKEN
        for number, (answer, _) in enumerate(ANSWERS, 1):
            cian.fail(answer, times=4, key=f"2026-03-{number:02}")
        cian.fail(Answer.error(409, ECHO), path=NEWBUILDING, key="9")
        cluster.add_connection("cian_default", host=cian.url, password=f" Bearer {TOKEN}\n", extra={"timeout": 3})
        cluster.add_connection("bad", host=cian.url, password="planted-old", extra={"accounts": ACCOUNTS})
        host = cian.url.replace("//", "//user:planted@")
        cluster.add_connection("misspelt", host=host, password=TOKEN, extra={"acounts": ACCOUNTS})
        cluster.add_connection("postgres_default", **warehouse, login="loader", password="planted-sql")
        cluster.add_connection("locked", **warehouse, login="loader", password="planted-wrong")
        cluster.airflow("dags", "reserialize")
        cluster.start_service("scheduler")
        assert cluster.wait_for_run("failures", cluster.trigger("failures"), timeout=400) == "failed"
        cluster.stop_service("scheduler")
        yield cluster


def leaks(text):
    return [line[:400] for line in text.splitlines() if SECRET.search(line)]


def test_task_logs_name_the_cause_and_hold_no_secret(cluster):
    files = cluster.home.glob("logs/dag_id=failures/*/*/*.log")
    logs = {file.parent.name.removeprefix("task_id="): file.read_text() for file in files}
    assert [(name, cause) for name, task in TASKS.items() for cause in task[2] if cause not in logs[name]] == []
    assert {name: found for name, log in logs.items() if (found := leaks(log))} == {}
    assert leaks((cluster.home / "scheduler.log").read_text()) == []
    assert leaks(next(cluster.home.glob("out/*/2026-02-01.json")).read_text()), "the search must find a phone"


def test_the_metadata_database_holds_no_secret(cluster):
    """That covers XCom, rendered fields, run confs and the serialised DAG."""
    names = query(cluster.database_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    # What the test itself planted is in the connections, and in the audit log of making them.
    tables = {
        name: "\n".join(query(cluster.database_url, f'SELECT each::text FROM "{name}" each'))
        for name in set(names) - {"connection", "log"}
    }
    assert any("2026-02-01.json" in rows for name, rows in tables.items() if name.startswith("xcom"))
    assert any("date_from" in rows for name, rows in tables.items() if name.startswith(("rtif", "rendered")))
    assert {name: found for name, rows in tables.items() if (found := leaks(rows))} == {}


def test_the_command_line_prints_no_secret(cluster):
    command = [cluster.python.with_name("airflow"), "tasks", "test", "failures", "tokens"]
    done = subprocess.run(command, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert "the same token" in done.stdout
    assert leaks(done.stdout) == []
