"""The benchmark cluster's DAG file. Either release can load it."""

import os

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, chain

from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

PAIRS = int(os.environ.get("PAIRS", 20))
SUBSCRIPTIONS = [{"origin_job_id": f"job_{number}", "alias": f"proxy_{number}"} for number in range(PAIRS)]

globals().update(build_proxy_dags(SUBSCRIPTIONS, owner="bench", tags=["bench"]))

with DAG("collector"):
    DAGRunProxyOperator(
        task_id="collect", conn_id="source", target_conn_id="target", origin="airflow", subscriptions=SUBSCRIPTIONS
    )

with DAG("bystander"):
    chain(*(EmptyOperator(task_id=f"step_{number}") for number in range(3)))

for subscription in SUBSCRIPTIONS:
    with DAG(subscription["origin_job_id"]):
        EmptyOperator(task_id="work")
