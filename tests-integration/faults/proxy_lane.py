"""One lane of the proxy's fault trials: two source DAGs and four proxies, on a cluster that all lanes share."""

from contextlib import closing, suppress

import psycopg2
from faults.proxy_story import BACKLOG_DAYS, OTHER_JOBS_DAYS
from faults.proxy_truth import DAY, FINISHED, Proxy, day

from dagrun_proxy.engine.variables import CollectorTask
from quickstart.processes import wait_until

_JOBS = ("orders", "refunds")
_ALIASES = ("plain", "mirror", "third", "renamed")
_DAG_FILE = f"""
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from dagrun_proxy.dags import build_proxy_dags

for job in {_JOBS}:
    with DAG(job + "_LANE", schedule=None):
        EmptyOperator(task_id="load")
build_proxy_dags([alias + "_LANE" for alias in {_ALIASES}])
"""
TABLE = """
CREATE TABLE awesome_execution (external_job_id text, source_run_id text, logical_date timestamptz,
    data_interval_start timestamptz, data_interval_end timestamptz, completed_at timestamptz, status text,
    metadata jsonb, PRIMARY KEY (external_job_id, source_run_id))
"""
# Source runs are made once, and are moved out of sight when not in use: making them anew would cost a request each.
_HIDE_SOURCE = """
DELETE FROM awesome_execution WHERE external_job_id = ANY(%(jobs)s);
UPDATE dag_run SET state = 'failed', end_date = '1990-01-01', updated_at = '1990-01-01', data_interval_start = NULL,
    data_interval_end = NULL, logical_date = date '1990-01-01' + id * interval '1 minute' WHERE dag_id = ANY(%(jobs)s);
UPDATE task_instance SET state = 'failed', end_date = '1990-01-01', updated_at = '1990-01-01'
    WHERE dag_id = ANY(%(jobs)s);
"""
_SHOW_RUN = """
UPDATE dag_run SET state = %(state)s, end_date = %(run_end)s, updated_at = %(changed)s, logical_date = %(date)s,
    data_interval_start = %(start)s, data_interval_end = %(end)s, run_type = %(run_type)s
    WHERE dag_id = %(job)s AND run_id = %(run_id)s;
UPDATE task_instance SET state = %(task_state)s, end_date = %(task_end)s, updated_at = %(changed)s
    WHERE dag_id = %(job)s AND run_id = %(run_id)s;
INSERT INTO awesome_execution
    VALUES (%(job)s, %(run_id)s, %(date)s, %(start)s, %(end)s, %(run_end)s, upper(%(state)s), '{}');
"""
# A resumed gap rightly starts from its last synthetic run, and an origin is free to choose its metadata.
_PROXIES = """
SELECT dag_id, logical_date, run_id, run.state, task.state, run_after < now() + interval '90 seconds',
    data_interval_start, data_interval_end, conf - 'synthesis_baseline' - 'event_metadata'
FROM dag_run AS run JOIN task_instance AS task USING (dag_id, run_id)
WHERE dag_id = ANY(%(aliases)s) AND task.working_set  -- not an earlier try
"""


class Lane:
    def __init__(self, label, cluster, database_url):
        self.label, self.cluster, self.database_url = label, cluster, database_url

    def name(self, kind):
        return f"{kind}_{self.label}"

    def write_dag_file(self):
        (self.cluster.dags / f"lane_{self.label}.py").write_text(_DAG_FILE.replace("LANE", self.label))

    def make_source_runs(self):
        runs = [("orders", f"run_{number + 1}") for number in range(BACKLOG_DAYS)]
        runs += [("orders", f"manual_{number}") for number in range(3)]
        runs += [("refunds", f"run_{number + 1}") for number in range(OTHER_JOBS_DAYS)]
        for number, (job, run_id) in enumerate(runs):
            self.cluster.trigger(self.name(job), day(number), dag_run_id=run_id)
        self.show([])

    def sql(self, statement, **values):
        return self._transaction([(statement, values)])

    def reset(self):
        tasks = [CollectorTask(self.name(relay), "collect") for relay in ("relay", "new_relay")]
        keys = [key for task in tasks for key in (task.marks_key, task.notes_key)]
        self.sql("DELETE FROM variable WHERE key = ANY(%(keys)s)", keys=keys)
        self.sql("DELETE FROM dag_run WHERE dag_id = ANY(%(aliases)s)")

    def show(self, runs):
        """Make these the source's runs. The API cannot backdate, so this is done in the database."""
        statements = [(_HIDE_SOURCE, {})]
        for run in runs:
            columns = {
                "date": run.logical_date,
                "start": run.interval[0],
                "end": run.interval[1],
                "run_end": run.ended if run.state in FINISHED else None,
                "task_end": run.ended if run.task_state in FINISHED else None,
                "run_type": "scheduled" if run.kind == "scheduled" else "manual",
            }
            statements.append((_SHOW_RUN, vars(run) | columns))
        self._transaction(statements)

    def meddle(self, deed, alias, number, proxy):
        """Do to a proxy what a person would, through the API that Airflow's UI uses."""
        run_id = proxy.run_id if proxy else self.cluster.trigger(alias, day(number), dag_run_id=f"by_hand_{number}")
        if deed == "release by hand":
            return
        method, path, body = {
            "failed by hand": ("PATCH", "", {"state": "failed"}),
            "task skipped": ("PATCH", "", {"state": "success"}),
            "mirror released": ("PATCH", "/taskInstances/done", {"new_state": "success"}),
            "mirror cleared": ("POST", "/clear", {"dry_run": False}),
            "run deleted": ("DELETE", "", None),
        }[deed]
        self.cluster.api.request(method, f"dags/{alias}/dagRuns/{run_id}{path}", json=body).raise_for_status()

    def proxies(self):
        """What the target holds, by alias and day."""
        found = {}
        for alias, date, run_id, state, task_state, starts_soon, start, end, conf in self.sql(_PROXIES):
            outcome = _outcome(state, task_state, starts_soon, is_by_hand=not conf)
            found[alias, _number_of(date)] = Proxy(outcome, run_id, (start, end), conf or {})
        return found

    def _transaction(self, statements):
        """Return the last statement's rows. Wait for a database that is being restarted."""
        names = {"jobs": list(map(self.name, _JOBS)), "aliases": list(map(self.name, _ALIASES))}

        def attempt():
            with (
                suppress(psycopg2.OperationalError, psycopg2.InterfaceError),
                closing(psycopg2.connect(self.database_url)) as connection,
            ):
                with connection, connection.cursor() as cursor:
                    for statement, values in statements:
                        cursor.execute(statement, names | values)
                    rows = cursor.fetchall() if cursor.description else []
                return [rows]

        return wait_until(attempt, "PostgreSQL")[0]


def _number_of(date):
    number, rest = divmod(date - day(0), DAY)
    assert not rest, f"{date} is no partition"
    return number


def _outcome(state, task_state, starts_soon, is_by_hand):
    """A run that the scheduler is free to complete counts as green."""
    if task_state == "success" or (state in ("queued", "running") and task_state is None and starts_soon):
        return "green"
    if state == "failed" and (task_state == "failed" or is_by_hand):
        return "failed"
    return f"{state} with its task {task_state}"
