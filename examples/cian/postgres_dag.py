"""Keep a PostgreSQL table equal to Cian, and report what Cian re-billed in the last week."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from cian_common import thirty_day_dag

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

REBILLED_THIS_WEEK = """
SELECT account_id, count(*) AS prices, sum(difference)::float AS roubles
FROM cian_calls_rebilled
WHERE loaded_at > now() - interval '7 days'
GROUP BY account_id
ORDER BY account_id
"""

with thirty_day_dag("cian_postgres", allow_mass_change=False):
    load = CianToPostgresOperator(
        task_id="load",
        account_ids="all",
        lookback_days="{{ params.days }}",
        postgres_conn_id="warehouse",
        table="cian_calls",
        allow_mass_change="{{ params.allow_mass_change }}",
    )
    load >> SQLExecuteQueryOperator(task_id="rebilled", conn_id="warehouse", sql=REBILLED_THIS_WEEK)
