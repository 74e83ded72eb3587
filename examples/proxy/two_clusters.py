"""Wait in this cluster for `daily_orders`, a DAG that runs in another."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

from dagrun_proxy.dags import build_relay_dags

# The collector `producer_relay`, which watches the producer, and the proxy `daily_orders`.
build_relay_dags(
    "producer_relay",
    conn_id="producer_airflow",
    target_conn_id="this_airflow",
    subscriptions=["daily_orders"],
)

with DAG("orders_report", schedule="0 0 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC)):
    orders_ready = ExternalTaskSensor(
        task_id="orders_ready",
        external_dag_id="daily_orders",
        external_task_id="done",
        mode="reschedule",
    )
    orders_ready >> EmptyOperator(task_id="build_report")
