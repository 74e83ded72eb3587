"""Give consumers stable names for the tasks of a DAG in the same cluster, and stop them when one fails."""

from datetime import UTC, datetime

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "local_relay",
    conn_id="this_airflow",
    target_conn_id="this_airflow",
    subscriptions=[
        {"origin_job_id": "orders", "alias": "orders.extracted", "origin_options": {"task_id": "extract"}},
        {
            "origin_job_id": "orders",
            "alias": "orders.loaded",
            "origin_options": {"task_id": "load"},
            "mirror_failures": True,
        },
    ],
)

with DAG("orders_audit", schedule="0 0 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC)):
    ExternalTaskSensor(
        task_id="orders_loaded",
        external_dag_id="orders.loaded",
        external_task_id="done",
        failed_states=["failed"],
        deferrable=True,
    )
