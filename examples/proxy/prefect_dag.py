"""Let Airflow DAGs wait for the runs of Prefect deployments."""

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "prefect_relay",
    origin="prefect",
    conn_id="prefect",
    target_conn_id="this_airflow",
    subscriptions=[
        # A scheduled run becomes a proxy run at the time for which it was scheduled.
        {"origin_job_id": "orders/nightly", "alias": "prefect.orders", "mirror_failures": True},
        # A flow that is told its date, as in `prefect deployment run ledger/close --param day=2026-03-01`.
        {"origin_job_id": "ledger/close", "alias": "prefect.ledger", "origin_options": {"date_parameter": "day"}},
    ],
)
