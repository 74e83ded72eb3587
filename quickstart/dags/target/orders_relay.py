"""The collector, and the proxy DAG that stands for the producer's daily_orders in this Airflow cluster."""

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "orders_relay",
    conn_id="producer_airflow",
    target_conn_id="target_airflow",
    subscriptions=["daily_orders"],
)
