"""Keep a PostgreSQL table equal to Cian, and report what Cian re-billed in the last week."""

import pendulum
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

try:
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow import DAG

# --8<-- [start:rebilled]
REBILLED_THIS_WEEK = """
SELECT account_id, kind, count(*) AS records,
       sum(coalesce(new_price, 0) - coalesce(old_price, 0))::float AS roubles
FROM cian_calls_changes
WHERE kind <> 'first_load' AND snapshot_ts > now() - interval '7 days'
GROUP BY account_id, kind
ORDER BY account_id, kind
"""
# --8<-- [end:rebilled]

with DAG(
    "cian_postgres",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Moscow"),
    catchup=False,
    max_active_runs=1,
    params={"days": 30},
    default_args={"retries": 2},
):
    load = CianToPostgresOperator(
        task_id="load",
        account_ids="all",
        lookback_days="{{ params.days }}",
        postgres_conn_id="warehouse",
        table="cian_calls",
    )
    load >> SQLExecuteQueryOperator(task_id="rebilled", conn_id="warehouse", sql=REBILLED_THIS_WEEK)
