"""Real clusters, with short ways to give them a history and to read it back."""

import json
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from model.shorthand import DAY, ago, day

from quickstart.cluster import Cluster

DAGS = Path(__file__).parent / "dags"
MANUAL = (Path(__file__).parents[2] / "docs/proxy/connections.md").read_text()


def documented(*purposes):
    """The permissions in these rows of the manual's table."""
    rows = [re.search(rf"^\| {purpose} \|(.*)", MANUAL, re.M)[1] for purpose in purposes]
    return list(dict.fromkeys(re.findall(r"`(can [^`]+)`", "".join(rows))))


def command(*arguments, env=None, python=sys.executable):
    """Run the installed `dagrun-proxy` command."""
    return subprocess.run([Path(python).with_name("dagrun-proxy"), *arguments], env=env, capture_output=True, text=True)


def stored(moment):
    """A time as Airflow keeps it in SQLite."""
    return moment and f"{moment.astimezone(timezone.utc):%Y-%m-%d %H:%M:%S.%f}"


class Airflow(Cluster):
    """A cluster that starts with its API alone. The API cannot backdate, so history is made in its database."""

    def __init__(self, home, python):
        settings = {"AIRFLOW__FAB__AUTH_RATE_LIMITED": "False", "AIRFLOW__WEBSERVER__AUTH_RATE_LIMITED": "False"}
        # Airflow may take one heartbeat to see a deferred task's process end, and fails the task if it has resumed.
        settings["AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL"] = "1"
        super().__init__(home, python=python, services=["api"], fab=True, env=settings)
        self.date_column = "execution_date" if self.is_airflow_2 else "logical_date"

    def start(self):
        for name in ["sources.py"] if self.is_airflow_2 else ["sources.py", "proxies.py"]:
            shutil.copy(DAGS / name, self.dags)
        super().start()
        self.airflow("dags", "reserialize")

    def call(self, method, path, body=None, **params):
        answer = self.api.request(method, path, json=body, params=params)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=30)) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(statement, values)]

    def wipe(self):
        for table in ("task_instance", "dag_run", "variable"):
            self.sql(f"DELETE FROM {table}")

    def token_connection(self, url=None):
        """A connection that needs no login, which FAB makes slow on purpose."""
        if self.is_airflow_2:
            return self.connection | {"host": url or self.url}
        extra = {"Authorization": self.api.headers["Authorization"]}
        return {"conn_type": "http", "host": url or self.url, "extra": json.dumps(extra)}

    def add_run(self, date, state="success", *, dag="orders", ended=None, interval=None, kind="scheduled", **tasks):
        """Add a run with the interval [date, date + 1 day), and return its id. `tasks` are states by task id."""
        start, end = interval or (date, date and date + DAY)
        bounds = {"data_interval_start": start, "data_interval_end": end} if date else {}
        run_id = self.trigger(dag, date, dag_run_id=f"run_{secrets.token_hex(4)}", **bounds)
        ended = stored(ended or ago(minutes=30))
        self.sql(
            "UPDATE dag_run SET state = ?, run_type = ?, end_date = ?, updated_at = ? WHERE run_id = ?",
            *(state, kind, ended if state in ("success", "failed") else None, ended, run_id),
        )
        for task in {"extract", "load", "each"}:
            task_state = tasks.get(task, state if state in ("success", "failed") else None)
            self.sql(
                "UPDATE task_instance SET state = ?, end_date = ?, updated_at = ? WHERE run_id = ? AND task_id = ?",
                *(task_state, task_state and ended, ended, run_id, task),
            )
        return run_id

    def add_many(self, dates, ended, dag="orders"):
        """Add successful runs without tasks, quickly. `ended` gives each one's completion time."""
        [row] = self.sql("SELECT * FROM dag_run WHERE run_id = ?", self.add_run(dates[0], dag=dag, ended=ended(0)))
        del row["id"]
        for number, date in enumerate(dates[1:], 1):
            row |= dict.fromkeys([self.date_column, "data_interval_start", "data_interval_end"], stored(date))
            row |= dict.fromkeys(["end_date", "updated_at"], stored(ended(number))) | {"run_id": f"many_{number}"}
            self.sql(f"INSERT INTO dag_run ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values())

    def mark(self, run_id, state, *, dag="orders", task=None, index=None):
        """Set the state of a run or a task, as a person does."""
        path = f"dags/{dag}/dagRuns/{run_id}"
        if task is None:
            return self.call("PATCH", path, {"state": state})
        body = {"new_state": state} | ({"dry_run": False} if self.is_airflow_2 else {})
        return self.call("PATCH", f"{path}/taskInstances/{task}" + ("" if index is None else f"/{index}"), body)

    def clear(self, run_id, *, dag="orders", task=None, requeue=True):
        if task is None:
            return self.call("POST", f"dags/{dag}/dagRuns/{run_id}/clear", {"dry_run": False})
        body = {"dag_run_id": run_id, "task_ids": [task], "only_failed": False, "reset_dag_runs": requeue}
        return self.call("POST", f"dags/{dag}/clearTaskInstances", body | {"dry_run": False})

    def runs(self, dag="a"):
        """A DAG's runs by logical date, as the API gives them."""
        page = self.call("POST", "dags/~/dagRuns/list", {"dag_ids": [dag], "page_limit": 10_000})
        return {datetime.fromisoformat(run["logical_date"]): run for run in page["dag_runs"] if run["logical_date"]}

    def states(self, dag="a"):
        """Run states by day of March. Without a scheduler, a green proxy stays `queued`."""
        return {(date - day(0)) / DAY: run["state"] for date, run in self.runs(dag).items()}

    def task_states(self, run):
        page = self.call("GET", f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances")
        return {task["task_id"]: task["state"] for task in page["task_instances"]}

    def user_with(self, permissions, name=None):
        """Return a connection for a new user whose one role has these permissions, such as `can read on DAGs`."""
        name, password = name or f"user_{secrets.token_hex(4)}", secrets.token_hex(8)
        pairs = (permission.split(" on ") for permission in permissions)
        actions = [{"action": {"name": verb.replace(" ", "_")}, "resource": {"name": noun}} for verb, noun in pairs]
        self.call("POST", f"{self.url}/auth/fab/v1/roles", {"name": name, "actions": actions})
        person = {"first_name": name, "last_name": name, "email": f"{name}@example.invalid"}
        user = {"username": name, "password": password, "roles": [{"name": name}], **person}
        self.call("POST", f"{self.url}/auth/fab/v1/users", user)
        return self.connection | {"login": name, "password": password}
