"""Loads some days of every cabinet into PostgreSQL, and reports what Cian has re-billed. The demo triggers it."""

from airflow.sdk import DAG, task

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

REBILLED = """
SELECT account_id, count(*), sum(old_price)::float, sum(new_price)::float, sum(difference)::float
FROM cian_calls_rebilled
GROUP BY account_id
ORDER BY account_id
"""


@task
def rebilled():
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    return [list(row) for row in PostgresHook("warehouse").get_records(REBILLED)]


with DAG("cian_warehouse", params={"first": "2026-03-01", "last": "2026-03-07"}, is_paused_upon_creation=False):
    load = CianToPostgresOperator(
        task_id="load",
        account_ids="all",
        date_from="{{ params.first }}",
        date_to="{{ params.last }}",
        postgres_conn_id="warehouse",
        table="cian_calls",
    )
    load >> rebilled()
