"""Release daily Airflow consumers on the days when a producer has no run at all."""

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "refunds_relay",
    conn_id="producer_airflow",
    target_conn_id="this_airflow",
    subscriptions=[
        {
            "origin_job_id": "refunds",
            "alias": "refunds.daily",
            "missing_dagrun_policy": {
                "mode": "synthesize",
                "cron": "0 0 * * *",
                "timezone": "UTC",
                "max_synthetic_dagruns": 3,
            },
        }
    ],
)
