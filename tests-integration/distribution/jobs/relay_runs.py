import json
from datetime import datetime, timedelta, timezone

from dagrun_proxy.operators.proxy import DAGRunProxyOperator

operator = DAGRunProxyOperator(
    task_id="collect",
    conn_id="cluster",
    target_conn_id="cluster",
    origin="airflow",
    subscriptions=[{"origin_job_id": "daily_orders", "alias": "orders"}],
)
now = datetime.now(timezone.utc)
print(json.dumps(operator.execute({"data_interval_start": now - timedelta(hours=1), "data_interval_end": now})))
