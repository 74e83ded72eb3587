"""The one cluster, Airflow 3.4 on PostgreSQL, that is source and target for every proxy benchmark.

Our package and the earlier release each get an environment with the same Airflow and providers, and nothing else.
"""

import atexit
import functools
import json
import re
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import psycopg2

from benchmarks.harness import JOBS, python_with, run_job
from quickstart.cluster import Cluster
from quickstart.postgres import Postgres

SIDES = {"ours": "--editable=packages/dagrun-proxy", "earlier": "dagrun-proxy==0.3.0"}
FIRST_PARTITION = datetime(2024, 1, 1, tzinfo=timezone.utc)
NOW = datetime.now(timezone.utc).replace(microsecond=0)
WINDOW = [(NOW - timedelta(hours=hours)).isoformat() for hours in (2, 1)]

# The API cannot backdate a run, so a source's history is written to the database.
HISTORY = """
INSERT INTO dag_run (dag_id, run_id, state, run_type, triggered_by, conf, log_template_id, clear_number,
    logical_date, data_interval_start, data_interval_end, run_after, start_date, end_date, updated_at)
SELECT job, 'scheduled__' || hour, 'success', 'scheduled', 'TIMETABLE', '{}', (SELECT max(id) FROM log_template), 0,
    date, date, date + '1 hour', date + '1 hour', ended, ended, ended
FROM unnest(%(jobs)s::text[]) WITH ORDINALITY AS jobs(job, place), generate_series(0, %(each)s - 1) AS hour,
    LATERAL (SELECT %(first)s + hour * interval '1 hour' AS date,
        %(start)s::timestamptz + interval '3000 s' * hour / %(each)s + place * interval '1 ms' AS ended) AS times
"""


def python_of(side):
    return python_with("3.4", "apache-airflow-providers-http", SIDES[side])


def subscriptions(count):
    return [{"origin_job_id": f"job_{number}", "alias": f"proxy_{number}"} for number in range(count)]


class Stage(Cluster):
    """Only the API runs, unless a benchmark asks for a scheduler."""

    def __init__(self, home, database_url):
        settings = {"AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False"}
        super().__init__(home, python=python_of("ours"), database_url=database_url, services=["api"], env=settings)
        self.env["AIRFLOW_CONN_DATABASE"] = database_url.replace("postgresql:", "postgres:")
        self.database = psycopg2.connect(database_url)
        self.database.autocommit = True

    def start(self):
        shutil.copy(JOBS / "proxy_dags.py", self.dags)
        super().start()
        self.env |= {"AIRFLOW_CONN_SOURCE": self.reach(self.url), "AIRFLOW_CONN_TARGET": self.reach(self.url)}
        self.airflow("dags", "reserialize")

    def reach(self, url):
        """A connection with a ready token, the one way to log in that both releases have."""
        fields = {"conn_type": "http", "host": url, "extra": {"Authorization": self.api.headers["Authorization"]}}
        return json.dumps(fields)

    def sql(self, statement, values=None):
        with self.database.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def reset(self, jobs, each):
        """Leave no runs but `each` hourly successes of the first `jobs` source DAGs, all completed within WINDOW."""
        self.sql("DELETE FROM dag_run; DELETE FROM variable")
        self.sql("VACUUM dag_run, task_instance")
        names = [subscription["origin_job_id"] for subscription in subscriptions(jobs)]
        self.sql(HISTORY, {"jobs": names, "each": each, "first": FIRST_PARTITION, "start": WINDOW[0]})
        self.sql("ANALYZE dag_run, task_instance")

    @contextmanager
    def pairs(self, count):
        """Have `count` source DAGs and proxies for a while. Every request costs more with every DAG."""
        self.env["PAIRS"] = str(count)
        self.airflow("dags", "reserialize")
        self.sql("ANALYZE")
        yield
        del self.env["PAIRS"]
        self.sql("DELETE FROM dag WHERE substring(dag_id, '[0-9]+')::int >= 20")

    def pause_proxies(self, paused):
        self.sql("UPDATE dag SET is_paused = %s WHERE dag_id ~ '^proxy_'", [paused])

    def delivered(self):
        """What both releases must agree on."""
        return self.sql(
            "SELECT dag_id, run_id, logical_date, conf->>'origin_job_id', (conf->>'source_observed_at')::timestamptz "
            "FROM dag_run WHERE dag_id ~ '^proxy_' ORDER BY 1, 2"
        )

    @contextmanager
    def requests(self):
        """Give a list that, after the block, holds the method and path of each public request in the server's log."""
        seen = []
        with self.services["api"].log.open() as log:
            self._await_log()
            log.read()
            yield seen
            self._await_log()
            seen += re.findall(r"method=(\w+) .*?path=(/api/v2/(?!monitor)\S+)", log.read())

    def _await_log(self):
        self.api.get("monitor/health")  # the request before is logged by the time this one is answered

    def run(self, side, job, via=None, **arguments):
        """Measure a job in one side's environment, and add its requests. `via` gives connections a relay's address."""
        env = self.env | {f"AIRFLOW_CONN_{name.upper()}": self.reach(url) for name, url in (via or {}).items()}
        with self.requests() as requests:
            measured = run_job(python_of(side), job, env, **arguments)
        return measured | {"requests": requests}

    def post(self, posts, scratch, via=None, *, connections):
        """Send pairs of a path and a body with a bare client."""
        (scratch / "posts.json").write_text(json.dumps(posts))
        return self.run("ours", "proxy_post", via, file=str(scratch / "posts.json"), connections=connections)

    def collect(self, side, jobs, via=None, **settings):
        settings = {"origin": "airflow", "conn_id": "source", "subscriptions": subscriptions(jobs)} | settings
        return self.run(side, "proxy_collect", via, window=WINDOW, settings=settings)


def creates(relay):
    posts = [each for each in relay.requests if each.method == "POST" and each.path.endswith("Runs")]
    return [(each.path, json.loads(each.body)) for each in posts]


def writes(requests):
    return [(method, path) for method, path in requests if method != "GET" and not path.endswith("/list")]


@functools.cache
def shared_stage():
    stack = ExitStack()
    atexit.register(stack.close)
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
    postgres = stack.enter_context(Postgres(home))
    return stack.enter_context(Stage(home, postgres.create_database("airflow")))
