"""Run under the code of format 1: one nightly load. The arguments are the table, the run's start and the lookback."""

import sys
from datetime import datetime
from types import SimpleNamespace

from airflow_provider_cian import pacing  # Only that code has this module.
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

table, moment, lookback_days = sys.argv[1:]
start = datetime.fromisoformat(moment)
pacing.INTERVAL_SECONDS = 0
options = {"postgres_conn_id": "warehouse", "table": table, "account_ids": "all", "lookback_days": lookback_days}
context = {"run_id": "run", "logical_date": start, "dag_run": SimpleNamespace(start_date=start)}
CianToPostgresOperator(task_id="load", **options).execute(context)
