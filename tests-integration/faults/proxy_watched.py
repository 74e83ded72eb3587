"""One trial under a real scheduler and triggerer: a story, told to a collector that watches."""

import itertools
import json
import os
import signal
from datetime import UTC, datetime

from faults.proxy_collector import settings_of
from faults.proxy_story import Story
from faults.proxy_truth import truth_after
from loopback import Relay, random_faults

# An edit takes effect when the task next starts or resumes, since it parses its file each time.
_DAG_FILE = """
import json, os, pathlib
from datetime import UTC, datetime, timedelta
from airflow.sdk import DAG
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

file = pathlib.Path(__file__)
with DAG(file.stem, schedule=timedelta(minutes=5), start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False,
         max_active_runs=1, is_paused_upon_creation=False):
    DAGRunProxyOperator(
        task_id="collect", target_conn_id=file.stem, watch=True, watch_seconds=15, retries=2, retry_delay=1,
        pre_execute=lambda context: file.with_suffix(".pid").write_text(str(os.getpid())),
        **json.loads(file.with_suffix(".json").read_text()),
    )
"""
_UNFINISHED = """
SELECT dag_id, logical_date::text FROM dag_run AS run JOIN task_instance AS task USING (dag_id, run_id)
WHERE dag_id = ANY(%(aliases)s) AND task.working_set AND run_after < '2038-01-01'
    AND (run.state <> 'success' OR task.state <> 'success')
"""
_HELD_THEN_SCHEDULED = """
SELECT count(*) FROM dag_run WHERE dag_id = ANY(%(aliases)s) AND state = 'success'
    AND run_after > queued_at + interval '1 minute' AND start_date >= run_after
"""


class WatchedTrial:
    """Its writes go through `relay`, which spoils some, and kills the collector in the middle of a backlog."""

    def __init__(self, seed, lane):
        self.seed, self.lane, self.story = seed, lane, Story(seed, lane, watched=True)
        self.relay = Relay(lane.cluster.url, fault_for=self._fault_for)
        self.wrong_releases = set()
        self._file = lane.cluster.dags / f"{self.story.setup.dag_id}.py"
        self._spoil = random_faults(seed, 0.05)
        self._creates = itertools.count(1)

    def write_dag_files(self):
        self.lane.write_dag_file()
        self._write_settings()
        self._file.write_text(_DAG_FILE)

    def begin(self):
        cluster = self.lane.cluster
        extra = {"Authorization": cluster.api.headers["Authorization"], "timeout": 60}
        cluster.add_connection(self.story.setup.dag_id, host=self.relay.url, extra=extra)
        self.lane.make_source_runs()
        self._expect(self.story.begin(datetime.now(UTC)))
        self.lane.show(self.story.runs)

    def go_on(self):
        self.story.meddle_with_target()
        self.story.edit_dag_file()
        self._expect(self.story.change_source(datetime.now(UTC)))
        self._write_settings()
        self.lane.show(self.story.runs)

    def differences(self):
        found = self.lane.proxies()
        self.wrong_releases.update(self._truth.wrong_releases(self._before, found))
        return self._truth.differences(found)

    def unfinished(self):
        return [f"{run} was never completed" for run in self.lane.sql(_UNFINISHED)]

    def is_watching(self):
        states = self.lane.sql("SELECT state FROM task_instance WHERE dag_id = %(dag)s", dag=self.story.setup.dag_id)
        return ("deferred",) in states

    def held_runs_that_the_scheduler_finished(self):
        return self.lane.sql(_HELD_THEN_SCHEDULED)[0][0]

    def _expect(self, news):
        self._before = self.lane.proxies()
        self._truth = truth_after(self._before, self.story.setup, self.story.runs, news)

    def _write_settings(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(settings_of(self.story)))
        draft.replace(self._file.with_suffix(".json"))

    def _fault_for(self, method, path, body):
        is_create = method == "POST" and path.endswith("/dagRuns")
        if is_create and self.story.has_backlog and next(self._creates) == 15:
            os.kill(int(self._file.with_suffix(".pid").read_text()), signal.SIGKILL)
            self.story.deeds.append("killed in a backlog")
        fault = self._spoil(method, path, body)
        # A stall would cost a minute, and a spoilt health check would rightly end in a run that does not watch.
        return None if fault == "stall" or path.endswith("/health") else fault
