"""A cluster that serves the page, with short ways to give it a history."""

import re
import shutil
from datetime import datetime, timedelta, timezone
from html import unescape
from pathlib import Path

import httpx
import msgspec
from proxy.harness import Airflow, stored

from dagrun_proxy.engine.target.ownership import proxy_run_id
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.status.notes import Notes
from quickstart.cluster import Cluster

TODAY = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
SOURCE = "https://source.example"
QUERY_LOG = """
from airflow.configuration import AIRFLOW_HOME
from sqlalchemy import event
from sqlalchemy.engine import Engine

@event.listens_for(Engine, "before_cursor_execute")
def count(*arguments):
    with open(f"{AIRFLOW_HOME}/queries", "a") as queries:
        queries.write(".")
"""


def day(number, **more):
    return TODAY + timedelta(days=number, **more)


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


class Stage(Airflow):
    def __init__(self, home, python, *, fab=False, prefix=""):
        Cluster.__init__(self, home, python=python, services=["api"], fab=fab)
        self.url += prefix
        self.env |= {
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__FAB__AUTH_RATE_LIMITED": "False",
            # Airflow also asks a running task's host for its log. This keeps that request within the cluster.
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "this_host.address",
            "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(self.port),
        }
        for folder, name, code in [
            ("config", "this_host.py", "def address(): return '127.0.0.1'"),
            ("plugins", "query_log.py", QUERY_LOG),
        ]:
            (home / folder).mkdir(exist_ok=True)
            (home / folder / name).write_text(code)

    def start(self):
        shutil.copy(Path(__file__).parent / "dags/page_dags.py", self.dags)
        Cluster.start(self)
        self.airflow("dags", "reserialize")

    def get(self, path="", token=None):
        """Ask for a page as the admin, or as the owner of `token`."""
        headers = {"Authorization": f"Bearer {token}"} if token else self.api.headers
        return httpx.get(f"{self.url}/dagrun-proxy/{path}", headers=headers, trust_env=False, timeout=60)

    def read(self, path="", token=None):
        return text_of(self.get(path, token).raise_for_status().text)

    def queries_for(self, path):
        (self.home / "queries").write_text("")
        self.get(path).raise_for_status()
        return len((self.home / "queries").read_text())

    def token_with(self, *permissions):
        user = self.user_with(permissions)
        login = {"username": user["login"], "password": user["password"]}
        return self.call("POST", f"{self.url}/auth/token", login)["access_token"]

    def deliver(self, alias, job, date, state="success", task="success", **conf):
        """Add a proxy run as a collector makes it, and give it the states that a scheduler or a person would."""
        source_run = f"scheduled__{date:%Y-%m-%dT%H:%M}"
        conf = {"origin": "airflow", "origin_job_id": job, "source_run_id": source_run, **conf}
        note = f"`{job}` succeeded at the source: [{source_run}]({SOURCE}/{source_run})."
        run_id = self.trigger(alias, date, dag_run_id=proxy_run_id(alias, date), conf=conf, note=note)
        self.sql("UPDATE dag_run SET state = ?, queued_at = ? WHERE run_id = ?", state, stored(date), run_id)
        self.sql("UPDATE task_instance SET state = ? WHERE run_id = ?", task, run_id)

    def note(self, relay, *aliases, problems=(), task="collect", age=timedelta(minutes=2)):
        collected = datetime.now(timezone.utc) - age
        succeeded = collected - timedelta(hours=3) if problems else collected
        for alias in aliases:
            alias.mark = succeeded - timedelta(minutes=5)
        notes = Notes(relay, task, "source", collected, succeeded, list(aliases), list(problems))
        variable = {"key": CollectorTask(relay, task).notes_key, "value": msgspec.json.encode(notes).decode()}
        self.sql('DELETE FROM variable WHERE "key" = ?', variable["key"])
        self.call("POST", "variables", variable)
