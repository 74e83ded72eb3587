"""Let Airflow DAGs wait for jobs that another scheduler records in a SQL table."""

from dagrun_proxy.dags import build_relay_dags

JOB_HISTORY = {
    "table": {"name": "job_history", "schema": "ops"},
    "columns": {
        "job_id": {"name": "job"},
        "logical_date": {"name": "business_day", "timezone": "UTC"},
        "offset": {"name": "finished_at", "timezone": "Europe/Berlin"},
        "run_id": {"name": "id"},
        "state": {"name": "outcome", "success_values": ["OK"], "failure_values": ["ABEND"]},
    },
}

build_relay_dags(
    "batch_relay",
    origin="sqlalchemy",
    conn_id="batch_database",
    target_conn_id="this_airflow",
    subscriptions=[
        {"origin_job_id": "GL CLOSE", "alias": "ledger.closed", "origin_options": JOB_HISTORY},
        {"origin_job_id": "FX RATES", "alias": "rates.loaded", "origin_options": JOB_HISTORY, "mirror_failures": True},
    ],
)
