"""Where a story's loads go, and how they are run."""

import json
import os
import signal
import threading
from collections import Counter, defaultdict
from contextlib import closing
from types import SimpleNamespace

import psycopg2
from airflow.exceptions import AirflowException
from cian.format_1 import run_under_format_1
from cian.stored import money
from cian.story import CAUSES
from faults.trial import run_forked

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from airflow_provider_cian.transfers.cian_to_clickhouse import CianToClickHouseOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
from quickstart.processes import wait_until


class Place:
    """A load runs in this process. `server` is the fixture of the database or bucket."""

    is_database = True
    refuses = tuple(CAUSES)

    def __init__(self, seed, server, connect):
        self.seed, self.server, self.connect = seed, server, connect
        self.table = f"calls_{seed}"

    def load(self, connection, start, days):
        self.connect("cian_default", connection)
        run = SimpleNamespace(start_date=start, run_type="scheduled")
        task = self.operator(task_id="load", account_ids="all", **days)
        try:
            task.execute({"run_id": f"{start} {self.table}", "logical_date": start, "dag_run": run})
        except AirflowException as error:
            return str(error)
        return None

    def after_first_night(self, dice):
        return []

    def stored(self):
        days = defaultdict(Counter)
        query = f"SELECT account_id, date, id, billing_price FROM {self.table}"
        for cabinet, day, record_id, price in self.server.query(query):
            days[cabinet, str(day)][record_id, money(price)] += 1
        return dict(days)


class InPostgres(Place):
    def operator(self, **options):
        return CianToPostgresOperator(postgres_conn_id="warehouse", table=self.table, **options)

    def add_column(self, name):
        self.server.query(f"ALTER TABLE {self.table} ADD COLUMN {name} text")


class InClickHouse(Place):
    def operator(self, **options):
        return CianToClickHouseOperator(table=self.table, **options)

    def add_column(self, name):
        self.server.query(f"ALTER TABLE {self.table}_days ADD COLUMN {name} String")


class InBucket(Place):
    is_database = False
    refuses = ("swapped tokens",)

    def operator(self, **options):
        return CianBuilderReportsRangeOperator(base_dir=f"s3://aws_default@{self.server.name}/{self.table}", **options)

    def stored(self):
        """Each day's file of the latest run. Run ids begin with the time, and a bucket lists its keys in order."""
        latest = {}
        for item in self.server.objects.filter(Prefix=f"{self.table}/"):
            if item.key.endswith(".json"):
                _, cabinet, _, name = item.key.split("/")
                latest[cabinet, name.removesuffix(".json")] = item
        days = {}
        for key, item in latest.items():
            records = map(json.loads, item.get()["Body"].iter_lines())
            days[key] = Counter((str(record["id"]), money(record["billing_price"])) for record in records)
        return days


class InOldPostgres(InPostgres):
    """The code of format 1 loads the first night, and the first task that upgrades its tables is killed halfway."""

    is_old = True

    def load(self, connection, start, days):
        if not self.is_old:
            return super().load(connection, start, days)
        self.is_old = False
        self.connect("cian_default", connection)
        self.repeat_first_night = lambda: self.load(connection, start, days)
        run_under_format_1("load_format_1.py", self.table, start.isoformat(), str(days["lookback_days"]))
        return None

    def after_first_night(self, dice):
        def task():
            threading.Thread(target=self._die_when_the_upgrade_waits).start()
            self.repeat_first_night()

        before = self.stored()
        # The upgrade changes these in turn, so the lock chooses how far it gets.
        locked = self.table + dice.choice(["_ledger", "_changes", "_buildings"])
        self.server.query(f"BEGIN; LOCK TABLE {locked} IN SHARE MODE")
        assert run_forked(task, kill_at=1).state == "killed"
        self.server.query("ROLLBACK")
        assert self.stored() == before
        assert self.server.query(f"SELECT obj_description('{self.table}_ledger'::regclass)") == [(None,)]
        return ["killed in a migration"]

    def _die_when_the_upgrade_waits(self):
        def is_waiting():
            with closing(psycopg2.connect(self.server.url)) as connection, connection.cursor() as cursor:
                cursor.execute(
                    "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
                )
                return cursor.rowcount

        wait_until(is_waiting, "the upgrade to meet the lock", interval=0.02)
        os.kill(os.getpid(), signal.SIGKILL)


class UnderScheduler(InPostgres):
    """Each load is a run of `dags/cian_story.py`, and people edit the connection through Airflow's API."""

    def __init__(self, seed, server, cluster):
        super().__init__(seed, server, connect=None)
        self.cluster = cluster

    def load(self, connection, start, days):
        self.cluster.api.delete(f"connections/{self.table}")
        self.cluster.add_connection(self.table, **connection)
        # A DAG has one run for each logical date, so the stories' dates differ by microseconds.
        run_id = self.cluster.trigger(
            "cian_story", start.replace(microsecond=self.seed), conf={"name": self.table, **days}
        )
        if self.cluster.wait_for_run("cian_story", run_id, timeout=600) == "success":
            return None
        [log] = self.cluster.home.glob(f"logs/dag_id=cian_story/run_id={run_id}/task_id=load/*.log")
        return log.read_text()
