"""One lane of the proxy's fault trials: a source DAG and its aliases, which share a cluster with the other lanes."""

import json
import logging
import os
import random
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

import psycopg2
from model.shorthand import DAY, collector, day, follow, synthesize
from model.world import task_context

from dagrun_proxy._http import Retry
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from quickstart.processes import wait_until

LANES = 4
KINDS = ("plain", "mirror", "third")
DAYS = range(1, 6)
HOUR = timedelta(hours=1)
START = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - 10 * DAY
DAG_FILE = f"""
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from dagrun_proxy.dags import build_proxy_dags

for lane in range({LANES}):
    with DAG(f"orders_{{lane}}", schedule=None):
        EmptyOperator(task_id="load")
    build_proxy_dags([f"{{kind}}_{{lane}}" for kind in {KINDS}])
"""
TABLE = """
CREATE TABLE awesome_execution (external_job_id text, source_run_id text, logical_date timestamptz,
    data_interval_start timestamptz, data_interval_end timestamptz, completed_at timestamptz, status text,
    metadata jsonb, PRIMARY KEY (external_job_id, source_run_id))
"""


class History:
    """Five partitions in two acts. Each act gives some of them a new state, an hour after its first window opens."""

    def __init__(self, seed):
        dice = random.Random(seed)
        self.origin = "awesome_execution" if seed % 4 == 3 else "airflow"
        self.page_size = dice.choice([3, 1000])
        states = ["success", "failed", "running"]
        first = {number: dice.choice([*states, "success", None]) for number in DAYS}
        if seed % 2:
            first |= {1: "success", 2: None, 3: None, 4: "success"}  # a gap
        second = {n: dice.choice([s for s in states if s != first[n]]) for n in dice.sample(DAYS, 3)}
        self.acts = [{number: state for number, state in first.items() if state}, second]

    def subscriptions(self, lane):
        job = f"orders_{lane}"
        return [
            follow(job, f"plain_{lane}", **synthesize()),
            follow(job, f"mirror_{lane}", mirror_failures=True),
            follow(job, f"third_{lane}", "load" if self.origin == "airflow" else None),
        ]


class Lane:
    def __init__(self, number, cluster, database_url):
        self.number, self.cluster, self.database_url = number, cluster, database_url
        self.job = f"orders_{number}"
        self.aliases = [f"{kind}_{number}" for kind in KINDS]
        for partition in DAYS:
            cluster.trigger(self.job, day(partition), dag_run_id=f"run_{partition}")

    def sql(self, statement, **values):
        """Run statements in one transaction, waiting for a database that is being restarted."""

        def attempt():
            with (
                suppress(psycopg2.OperationalError, psycopg2.InterfaceError),
                closing(psycopg2.connect(self.database_url)) as connection,
            ):
                with connection, connection.cursor() as cursor:
                    cursor.execute(statement, {"job": self.job, "aliases": self.aliases, **values})
                    rows = cursor.fetchall() if cursor.description else []
                return [rows]

        return wait_until(attempt, "PostgreSQL")[0]

    def reset(self):
        """Empty the target, and move the source's runs out of sight: making them anew would cost a request each."""
        self.sql(
            """
            DELETE FROM dag_run WHERE dag_id = ANY(%(aliases)s);
            DELETE FROM variable WHERE key = %(marks)s;
            DELETE FROM awesome_execution WHERE external_job_id = %(job)s;
            UPDATE dag_run SET state = 'failed', end_date = %(old)s, updated_at = %(old)s, data_interval_start = NULL,
                data_interval_end = NULL, logical_date = %(old)s + id * interval '1 day' WHERE dag_id = %(job)s;
            UPDATE task_instance SET state = 'failed', end_date = %(old)s, updated_at = %(old)s WHERE dag_id = %(job)s;
            """,
            old=datetime(1990, 1, 1, tzinfo=UTC),
            marks=CollectorTask(self.job, "collect").marks_key,
        )

    def play(self, changes, moment):
        """Give source runs new states. The API cannot backdate, so this is done in the database."""
        for partition, state in changes.items():
            self.sql(
                """
                UPDATE dag_run SET state = %(state)s, end_date = %(ended)s, updated_at = %(moment)s,
                    logical_date = %(start)s, data_interval_start = %(start)s, data_interval_end = %(end)s
                    WHERE dag_id = %(job)s AND run_id = %(run)s;
                UPDATE task_instance SET state = %(state)s, end_date = %(ended)s, updated_at = %(moment)s
                    WHERE dag_id = %(job)s AND run_id = %(run)s;
                DELETE FROM awesome_execution WHERE external_job_id = %(job)s AND source_run_id = %(run)s;
                INSERT INTO awesome_execution
                    VALUES (%(job)s, %(run)s, %(start)s, %(start)s, %(end)s, %(ended)s, upper(%(state)s), '{}');
                """,
                state=state,
                run=f"run_{partition}",
                start=day(partition),
                end=day(partition + 1),
                moment=moment,
                ended=None if state == "running" else moment,
            )

    def proxies(self):
        """What the target holds, by kind of alias and day of the month, in words that fit every lane.

        The baseline is left out: a gap that is resumed starts, rightly, from the last run that was synthesised.
        """
        rows = self.sql(
            """
            SELECT dag_id, extract(day FROM logical_date AT TIME ZONE 'UTC')::int, run.state, task.state,
                run_after < now(), data_interval_start, data_interval_end,
                conf - 'alias' - 'origin_job_id' - 'synthesis_baseline'
            FROM dag_run AS run JOIN task_instance AS task USING (dag_id, run_id) WHERE dag_id = ANY(%(aliases)s)
            """
        )
        names = ("state", "task", "may_start", "start", "end", "conf")
        return {(alias.partition("_")[0], number): dict(zip(names, rest, strict=True)) for alias, number, *rest in rows}

    def collection(self, history, start, end, url, timeout):
        """Return a collector's task for a forked process. Back-off is a fiftieth of the real one."""
        login = self.cluster.api.headers["Authorization"]
        api = json.dumps({"conn_type": "http", "host": url, "extra": {"Authorization": login, "timeout": timeout}})
        source = api if history.origin == "airflow" else self.database_url.replace("postgresql:", "postgres:")
        context = task_context(start, end)
        context["ti"].dag_id = self.job
        operator = collector(*history.subscriptions(self.number), origin=history.origin, page_size=history.page_size)

        def hurry(seconds):
            time.sleep(seconds / 50)

        def task():
            logging.disable(logging.CRITICAL)
            try:
                with (
                    mock.patch.dict(os.environ, AIRFLOW_CONN_SOURCE=source, AIRFLOW_CONN_TARGET=api),
                    mock.patch("dagrun_proxy.hooks.airflow_api.Retry", return_value=Retry(sleep=hurry)),
                    mock.patch("dagrun_proxy.engine.collection.sleep", hurry),
                    AirflowApiHook("target") as hook,
                    mock.patch("dagrun_proxy.engine.variables.read_variable", _Variables(hook).get),
                    mock.patch("dagrun_proxy.engine.variables.write_variable", _Variables(hook).set),
                ):
                    return operator.execute(context)
            finally:
                logging.disable(logging.NOTSET)

        return task


class _Variables:
    """Outside a worker there is no task API, so the real Variables are reached through the public one."""

    def __init__(self, hook):
        self._hook = hook

    def get(self, key):
        try:
            return self._hook.request("GET", f"/variables/{key}")["value"]
        except AirflowApiError as error:
            if error.status == 404:
                return None
            raise

    def set(self, key, value, description=None):
        entity = {"key": key, "value": value}
        action = {"action": "create", "entities": [entity], "action_on_existence": "overwrite"}
        answer = self._hook.request("PATCH", "/variables", json={"actions": [action]})
        if errors := answer["create"]["errors"]:
            raise AirflowApiError(str(errors))
