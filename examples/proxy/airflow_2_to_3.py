"""Keep one alias working while its producer moves from Airflow 2 to this Airflow 3 cluster."""

from datetime import UTC, datetime

from airflow.sdk import DAG

from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

# A cron firing has the same interval end on both versions, though not the same logical date.
SUBSCRIPTIONS = [{"origin_job_id": "payments", "alias": "payments.ready", "partition_by": "data_interval_end"}]

build_proxy_dags(SUBSCRIPTIONS)

with DAG("payments_relay", schedule="*/5 * * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1):
    # A task knows its runs by its own id, so that id must stay the same if a connection is renamed.
    for task_id, conn_id in [("from_old_cluster", "legacy_airflow"), ("from_new_cluster", "this_airflow")]:
        DAGRunProxyOperator(
            task_id=task_id,
            conn_id=conn_id,
            target_conn_id="this_airflow",
            origin="airflow",
            subscriptions=SUBSCRIPTIONS,
            resync_days=30,  # so that each source can supply what the other withdraws
        )
