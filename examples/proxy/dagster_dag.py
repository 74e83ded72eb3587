"""Let Airflow DAGs wait for the partitions of Dagster jobs."""

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "dagster_relay",
    origin="dagster",
    conn_id="dagster",
    target_conn_id="this_airflow",
    subscriptions=[
        # The daily partition 2026-03-01 becomes a proxy run at 2026-03-01T00:00Z.
        {"origin_job_id": "orders", "alias": "dagster.orders", "mirror_failures": True},
        # One region of a job that is partitioned by day and region.
        {"origin_job_id": "sales", "alias": "dagster.sales_eu", "origin_options": {"key_format": "%Y-%m-%d|eu"}},
        # A job without partitions. A run counts for the day on which it was launched.
        {
            "origin_job_id": "cleanup",
            "alias": "dagster.cleanup",
            "partition_by": "run_after",
            "align": {"cron": "0 0 * * *", "timezone": "UTC"},
        },
    ],
)
