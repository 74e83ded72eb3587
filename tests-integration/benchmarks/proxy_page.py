"""The page in Airflow's UI, with 1,000 aliases."""

import time
from datetime import timedelta

import msgspec

from benchmarks.harness import Row, benchmark
from benchmarks.proxy_stage import NOW, shared_stage, subscriptions
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.status.notes import AliasNotes, Notes, Waiting

ALIASES = 1000
DAYS = 60
TODAY = NOW.replace(hour=0, minute=0, second=0)

# The API is too slow for so many runs, so one that it made is copied, with its task, for every alias and day.
HISTORY = """
INSERT INTO dag_run
SELECT copy.* FROM dag_run AS model, dag, generate_series(1, %(days)s) AS age,
    to_char((%(today)s - age * interval '1 day') AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"+00:00"') AS date,
    jsonb_populate_record(model, jsonb_build_object(
        'id', nextval(pg_get_serial_sequence('dag_run', 'id')), 'dag_id', dag.dag_id, 'logical_date', date,
        'run_id', 'dagrun_proxy__' || left(encode(sha256((dag.dag_id || ':' || date)::bytea), 'hex'), 32),
        'state', 'success', 'conf', jsonb_build_object('origin', 'airflow', 'source_run_id', 'scheduled__' || date,
            'origin_job_id', replace(dag.dag_id, 'proxy', 'job'), 'event_metadata', repeat('x', 500)))) AS copy
WHERE model.run_id = 'model' AND dag.dag_id ~ '^proxy_';

INSERT INTO task_instance
SELECT copy.* FROM task_instance AS model, dag_run AS run,
    jsonb_populate_record(model, jsonb_build_object(
        'id', gen_random_uuid(), 'dag_id', run.dag_id, 'run_id', run.run_id, 'state', 'success')) AS copy
WHERE model.run_id = 'model' AND run.run_id <> 'model';

INSERT INTO dag_run_note (dag_run_id, content, created_at, updated_at)
SELECT id, 'It succeeded at the source: [run](https://source.example/run).', now(), now() FROM dag_run;

DELETE FROM dag_run WHERE run_id = 'model';
ANALYZE
"""


def store_notes(stage):
    """Today's run of every alias is unfinished, or for one in ten has failed."""
    aliases = []
    for number, each in enumerate(subscriptions(ALIASES)):
        today = Waiting(TODAY, "unfinished" if number % 10 else "failed", "today", "https://source.example/today")
        aliases.append(AliasNotes(each["alias"], each["origin_job_id"], NOW - timedelta(minutes=5), [today]))
    notes = msgspec.json.encode(Notes("collector", "collect", "source", NOW, NOW, aliases, [])).decode()
    variable = {"key": CollectorTask("collector", "collect").notes_key, "value": notes}
    stage.api.post("variables", json=variable).raise_for_status()


def median_seconds(stage, path, expected):
    times = []
    for _ in range(7):
        started = time.perf_counter()
        answer = stage.api.get(stage.url + path).raise_for_status()
        times.append(time.perf_counter() - started)
        assert expected in answer.text
    return sorted(times)[3]


@benchmark
def proxy_page(scratch):
    """The grid ranks every alias and draws the first 50. Airflow's own list of 50 DAGs is timed for scale."""
    stage = shared_stage()
    stage.reset(0, 1)
    with stage.pairs(ALIASES):
        stage.trigger("proxy_0", NOW, dag_run_id="model")
        stage.sql(HISTORY, {"days": DAYS, "today": TODAY})
        store_notes(stage)
        grid = median_seconds(stage, "/dagrun-proxy/", f"{ALIASES // 10} with a warning")
        one_alias = median_seconds(stage, "/dagrun-proxy/alias/proxy_7", "https://source.example/run")
        dag_list = median_seconds(stage, "/ui/dags?limit=50&dag_runs_limit=10&tags=dagrun-proxy", "proxy_0")
        stage.reset(0, 1)
    detail = f"one alias {one_alias:.2f} s; Airflow's list of 50 of these DAGs {dag_list:.2f} s"
    work = f"Proxy: the page, {ALIASES:,} aliases with {ALIASES * DAYS:,} runs"
    yield Row(work, grid, 1, "a limit of 1 s", target=1, detail=detail)
