"""One night of a story. The run's conf names the connection and the table, and gives the days."""

from airflow.sdk import DAG

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

params = {"name": "", "date_from": "", "date_to": "", "lookback_days": ""}

with DAG("cian_story", schedule=None, params=params, is_paused_upon_creation=False):
    CianToPostgresOperator(
        task_id="load",
        cian_conn_id="{{ params.name }}",
        account_ids="all",
        date_from="{{ params.date_from }}",
        date_to="{{ params.date_to }}",
        lookback_days="{{ params.lookback_days }}",
        postgres_conn_id="warehouse",
        table="{{ params.name }}",
    )
