"""Use the origin in origin_plugin/, once it is installed beside Airflow."""

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "cron_log_relay",
    origin="job_log",
    conn_id="cron_log",
    target_conn_id="this_airflow",
    subscriptions=["nightly_backup"],
)
