"""Collectors and consumers for the tests that need a real scheduler."""

from datetime import datetime, timezone

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

from dagrun_proxy.dags import build_relay_dags

PARTITION = datetime(2026, 3, 1, tzinfo=timezone.utc)
ROUTE = {"conn_id": "saved_source", "target_conn_id": "saved_target", "retries": 0}

build_relay_dags(
    "by_hand",
    schedule=None,
    subscriptions=[{"origin_job_id": "live", "alias": "live_proxy", "mirror_failures": True}],
    **ROUTE,
)

# The sixth field is seconds, so that several periods pass quickly.
dags = build_relay_dags(
    "on_cron",
    schedule="* * * * * */3",
    subscriptions=[{"origin_job_id": "refunds", "alias": "cron_proxy"}],
    **ROUTE,
)
dags["on_cron"].is_paused_upon_creation = True

with DAG("consumer", is_paused_upon_creation=False):
    for kind in ("plain", "deferrable"):
        for manner, failed_states in (("patient", None), ("strict", ["failed"])):
            ExternalTaskSensor(
                task_id=f"{manner}_{kind}",
                external_dag_id="live_proxy",
                external_task_id="done",
                execution_date_fn=lambda _: PARTITION,
                failed_states=failed_states,
                deferrable=kind == "deferrable",
                poke_interval=1,
            )
