"""Start a DAG whenever `orders` succeeds in another cluster, with no sensor."""

from airflow.sdk import Asset, dag, task

from dagrun_proxy.dags import build_relay_dags

build_relay_dags(
    "announcing_relay",
    conn_id="producer_airflow",
    target_conn_id="this_airflow",
    subscriptions=[{"origin_job_id": "orders", "alias": "orders.announced", "asset": "orders"}],
)


@dag(schedule=[Asset("orders")])
def orders_export():
    @task
    def export(triggering_asset_events=None):
        for event in triggering_asset_events[Asset("orders")]:
            print("Exporting", event.extra["partition"])

    export()


orders_export()
