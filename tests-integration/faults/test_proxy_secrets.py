"""Secrets are planted in connections and answers, every kind of failure is run under a real scheduler, and nothing
that Airflow keeps or prints may hold one."""

import base64
import json
import subprocess
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import psycopg2
import pytest
from faults.proxy_lane import TABLE
from loopback import Relay
from model.shorthand import day

from quickstart.cluster import Cluster

pytestmark = pytest.mark.full

# Each holds "planted", so one search finds them in any spelling but Base64.
PASSWORD, TOKEN, KEY, ISSUED = 'planted p@ss/"wörd', "planted-token", "planted-key", "planted-jwt"
BASIC = base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
ANY_JWT = "eyJhbGci"  # A JWT begins so. Just "eyJ" turns up by chance in encrypted Variables.
DAG_FILE = """
import json, pathlib
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

build_proxy_dags(["proxy"])
with DAG("orders", schedule=None, is_paused_upon_creation=False):
    EmptyOperator(task_id="load")
with DAG("collectors", schedule=None, is_paused_upon_creation=False):
    for name, settings in json.loads(pathlib.Path(__file__).with_suffix(".json").read_text()).items():
        DAGRunProxyOperator(task_id=name, subscriptions=[{"origin_job_id": "orders", "alias": "proxy"}], **settings)
"""


class Echo(BaseHTTPRequestHandler):
    """A careless server. It repeats the credentials that it gets, in the way that the path's first part names."""

    def answer(self):
        style = self.path.split("/")[1]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        words = [self.headers.get(name, "") for name in ("Authorization", "X-Api-Key", "X-Tenant")]
        is_login = self.path.endswith("/token")
        words += json.loads(body).values() if is_login else []
        if words[0].startswith("Basic "):
            words.append(base64.b64decode(words[0][6:]).decode())
        echo = " ".join(words)
        status, text = {
            "refusal": (401, json.dumps({"detail": f"refused: {echo}"})),
            "invalid": (422, json.dumps({"detail": [{"loc": ["body"], "msg": "bad", "input": echo}]})),
            "html": (200, f"<html>{echo}</html>"),
            "shape": (200, json.dumps({"dags": echo, "total_entries": echo})),
            "redirect": (302, ""),
            "session": (201, json.dumps({"access_token": ISSUED})) if is_login else (403, json.dumps({"detail": echo})),
        }[style]
        self.server.heard.append(echo)
        self.send_response_only(status)
        self.send_header("Location", f"/login?next={quote(echo)}")
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer


def failing_connections(cluster, echo, resets, postgres):
    """Return each connection's fields, and what its failure must say."""
    login, headers = {"login": "reader", "password": PASSWORD}, {"Authorization": f"Bearer {TOKEN}", "X-Api-Key": KEY}
    v1, v2 = {"api_version": "v1"}, {"api_version": "v2"}
    database = {"conn_type": "postgres", "host": postgres.host, "port": postgres.port, "schema": "history"}
    proxy = resets.replace("//", f"//reader:{quote(PASSWORD, safe='')}@")
    return {
        "wrong_password": ({"host": cluster.url, **login}, "status 401"),
        "wrong_token": ({"host": cluster.url, "extra": headers}, "status 403"),
        "echoed_login": ({"host": f"{echo}/refusal", **login, "extra": v2}, "refused"),
        "echoed_basic": ({"host": f"{echo}/refusal", **login, "extra": v1}, "refused"),
        "echoed_headers": ({"host": f"{echo}/refusal", "extra": v2 | headers | {"X-Tenant": "planted-t"}}, "refused"),
        "echoed_session": ({"host": f"{echo}/session", **login, "extra": v2}, "status 403"),
        "invalid": ({"host": f"{echo}/invalid", **login, "extra": v2}, "status 422"),
        "html": ({"host": f"{echo}/html", "extra": v2 | headers}, "HTML"),
        "shape": ({"host": f"{echo}/shape", "extra": v2 | headers}, "not Airflow's"),
        "redirect": ({"host": f"{echo}/redirect", "extra": v2 | headers}, "redirects"),
        "reset": ({"host": resets, **login, "extra": v2 | headers}, "after 4 attempts"),
        "through_a_proxy": ({"host": cluster.url, "extra": v2 | {"proxy": proxy}}, "after 4 attempts"),
        "password_in_host": ({"host": cluster.url.replace("//", "//reader:planted@")}, "no credentials"),
        "bad_header": ({"host": cluster.url, "extra": {"X-Api-Key": "planted-ключ"}}, "plain ASCII"),
        "sql_password": (database | login, "authentication failed"),
        "sql_table": (database | {"login": "owner", "password": "planted-sql"}, "permission denied"),
    }


@pytest.fixture(scope="module")
def after_failures(tmp_path_factory, postgres):
    """A cluster that has run one sound collector, and one for each bad connection. A few are targets as well."""
    with closing(psycopg2.connect(postgres.create_database("history"))) as history, history, history.cursor() as sql:
        sql.execute(f"{TABLE}; CREATE ROLE owner LOGIN PASSWORD 'planted-sql'")
    url = postgres.create_database("secrets")
    cluster = Cluster(tmp_path_factory.mktemp("airflow"), database_url=url, services=["api"])
    cluster.password = "planted-admin"
    with ExitStack() as stack:
        echo = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Echo))
        echo.heard = []
        threading.Thread(target=echo.serve_forever, daemon=True).start()
        stack.callback(echo.shutdown)
        resets = stack.enter_context(Relay(cluster.url, fault_for=lambda *request: "reset"))
        failing = failing_connections(cluster, f"http://127.0.0.1:{echo.server_port}", resets.url, postgres)

        sound = {"conn_id": "sound", "target_conn_id": "sound", "origin": "airflow"}
        tasks, causes = {"sound": sound}, {}
        for name, (_, cause) in failing.items():
            tasks[name] = sound | {"conn_id": name, "origin": "awesome_execution" if "sql" in name else "airflow"}
            causes[name] = cause
            if name in ("wrong_password", "echoed_login", "echoed_headers"):
                tasks[f"target_{name}"], causes[f"target_{name}"] = sound | {"target_conn_id": name}, cause
        (cluster.dags / "collectors.py").write_text(DAG_FILE)
        (cluster.dags / "collectors.json").write_text(json.dumps(tasks))

        stack.enter_context(cluster)
        cluster.airflow("dags", "reserialize")
        cluster.start_service("scheduler")
        cluster.add_connection("sound", **cluster.connection)
        for name, (fields, _) in failing.items():
            cluster.add_connection(name, **fields)
        # A source run's conf is its owner's business, and may hold anything.
        assert cluster.wait_for_run("orders", cluster.trigger("orders", day(1), conf={"phone": "planted"})) == "success"
        assert cluster.wait_for_run("collectors", cluster.trigger("collectors"), timeout=400) == "failed"
        cluster.stop_service("scheduler")
        assert all(any(secret in heard for heard in echo.heard) for secret in (PASSWORD, TOKEN, KEY, ISSUED, BASIC))
        yield cluster, url, causes


def leaks(text):
    return [line[:400] for line in text.splitlines() if "planted" in line or BASIC in line or ANY_JWT in line]


def test_task_logs_name_the_cause_and_hold_no_secret(after_failures):
    cluster, _, causes = after_failures
    logs = {
        file.parent.name.removeprefix("task_id="): file.read_text()
        for file in cluster.home.glob("logs/dag_id=collectors/*/*/*.log")
    }
    assert logs.keys() == {"sound", *causes}
    assert {name: logs[name][-1500:] for name, cause in causes.items() if cause not in logs[name]} == {}
    assert {name: found for name, log in logs.items() if (found := leaks(log))} == {}
    assert leaks((cluster.home / "scheduler.log").read_text()) == []  # the workers' own output, which is not masked


def test_the_metadata_database_holds_no_secret(after_failures):
    """That covers XCom, rendered fields, run confs, notes and the serialised DAGs."""
    cluster, url, _ = after_failures
    with closing(psycopg2.connect(url)) as database, database.cursor() as sql:
        sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        tables = {}
        # What the test itself planted is in the connections, the source's run, and the audit log of making both.
        for table in {name for (name,) in sql.fetchall()} - {"connection", "log"}:
            others = "WHERE dag_id != 'orders'" if table == "dag_run" else ""
            sql.execute(f'SELECT CAST(each AS text) FROM "{table}" AS each {others}')
            tables[table] = "\n".join(row for (row,) in sql.fetchall())
    assert "source_run_id" in tables["dag_run"]
    assert leaks(cluster.api.headers["Authorization"])
    assert any("already_exists" in rows for table, rows in tables.items() if table.startswith("xcom"))
    assert {table: found for table, rows in tables.items() if (found := leaks(rows))} == {}
    assert leaks(cluster.api.get("variables").raise_for_status().text) == []


@pytest.mark.parametrize("command", [["status", "--json"], ["sync", "--since=1d"]], ids=" ".join)
def test_the_command_line_names_the_cause_and_prints_no_secret(after_failures, command):
    cluster, _, causes = after_failures
    program = [cluster.python.with_name("dagrun-proxy"), *command, cluster.dags / "collectors.py"]
    done = subprocess.run(program, env=cluster.env | {"COLUMNS": "1000"}, capture_output=True, text=True)
    assert done.returncode == 1
    assert [cause for cause in causes.values() if cause not in done.stdout] == [], done.stdout + done.stderr
    assert leaks(done.stdout + done.stderr) == []
