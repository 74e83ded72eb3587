"""Run under the code of format 1: fills the database `warehouse`, and the folder given."""

import json
import os
import sys
from datetime import datetime, timezone
from types import SimpleNamespace

from faults.cian_api import ScriptedCian

from airflow_provider_cian import pacing  # Only that code has this module.
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator


def load(day_of_run, first, last):
    started = datetime(2026, 3, day_of_run, 9, tzinfo=timezone.utc)
    days = {"date_from": f"2026-03-0{first}", "date_to": f"2026-03-0{last}"}
    task = CianToPostgresOperator(task_id="t", postgres_conn_id="warehouse", table="calls", account_ids="111", **days)
    task.execute({"run_id": "run", "dag_run": SimpleNamespace(start_date=started)})


pacing.INTERVAL_SECONDS = 0
with ScriptedCian(cabinets=("111", "222"), buildings=3, records_per_day=8, rate_limit=None) as cian:
    os.environ["AIRFLOW_CONN_CIAN_DEFAULT"] = json.dumps(cian.connection())
    # The first record of 2 March moves from building 5003, and building 5001 gets its present name.
    records = cian.reports("111", "2026-03-02")
    cian.set_reports("111", "2026-03-02", [records[0] | {"newbuildingId": 5003, "billingPrice": 11}, *records[1:]])
    name, cian.names[5001] = cian.names[5001], "An old name"
    load(3, 1, 2)
    cian.set_reports("111", "2026-03-02", records)
    cian.names[5001] = name
    # 4 March has not ended, and 5 March has not begun.
    cian.set_reports("111", "2026-03-04", cian.reports("111", "2026-03-04")[:3])
    cian.set_reports("111", "2026-03-05", [])
    load(4, 2, 5)

    for output_format in ("json", "csv", "parquet"):
        options = {"date": "2026-03-01", "account_id": "111", "base_dir": sys.argv[1], "output_format": output_format}
        CianBuilderReportsOperator(task_id="t", **options).execute({"run_id": "run_0"})
