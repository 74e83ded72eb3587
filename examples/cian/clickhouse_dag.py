"""Keep ClickHouse equal to Cian's last 30 days, for every cabinet."""

from cian_common import thirty_day_dag

from airflow_provider_cian.transfers.cian_to_clickhouse import CianToClickHouseOperator

with thirty_day_dag("cian_clickhouse", allow_mass_change=False):
    CianToClickHouseOperator(
        task_id="load",
        account_ids="all",
        lookback_days="{{ params.days }}",
        clickhouse_conn_id="clickhouse_default",
        table="cian_calls",
        allow_mass_change="{{ params.allow_mass_change }}",
    )
