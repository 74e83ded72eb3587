"""The benchmark cluster's DAG file. Either release can load it."""

import os
import time

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, chain

from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

PAIRS = int(os.environ.get("PAIRS", 20))
SUBSCRIPTIONS = [{"origin_job_id": f"job_{number}", "alias": f"proxy_{number}"} for number in range(PAIRS)]

globals().update(build_proxy_dags(SUBSCRIPTIONS, owner="bench", tags=["bench"]))


class TimedOperator(DAGRunProxyOperator):
    """Returns the seconds that the collection took. A task's own duration includes parsing this file."""

    def execute(self, context):
        started = time.perf_counter()
        super().execute(context)
        return time.perf_counter() - started


ROUTE = {"conn_id": "source", "target_conn_id": "target", "origin": "airflow", "subscriptions": SUBSCRIPTIONS}

with DAG("collector"):
    TimedOperator(task_id="collect", **ROUTE)

if os.environ.get("WATCH"):
    from airflow.providers.http.sensors.remote_external_task import RemoteExternalTaskSensor

    # As `build_relay_dags` makes it, but with a new run every minute, so that a short trial meets some handovers.
    with DAG("watcher", schedule="* * * * *", max_active_runs=1):
        DAGRunProxyOperator(task_id="collect", watch=True, **ROUTE)

    with DAG("remote_consumer"):
        for subscription in SUBSCRIPTIONS[:12]:
            job = subscription["origin_job_id"]
            RemoteExternalTaskSensor(task_id=job, http_conn_id="source", external_dag_id=job, mode="reschedule")

with DAG("bystander"):
    chain(*(EmptyOperator(task_id=f"step_{number}") for number in range(3)))

for subscription in SUBSCRIPTIONS:
    with DAG(subscription["origin_job_id"]):
        EmptyOperator(task_id="work")
