"""Collectors and consumers for the tests that need a real scheduler."""

from datetime import datetime, timedelta, timezone

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset

from dagrun_proxy.dags import build_relay_dags
from dagrun_proxy.dates import every, latest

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

# A yearly schedule, so that one run watches for as long as a test needs.
dags = build_relay_dags(
    "watching",
    schedule="@yearly",
    watch=True,
    subscriptions=[{"origin_job_id": "payments", "alias": "watched_proxy", "asset": "payments"}],
    **ROUTE,
)
dags["watching"].is_paused_upon_creation = True

with DAG("started_by_asset", schedule=[Asset("payments")], is_paused_upon_creation=False):
    EmptyOperator(task_id="work")

DAILY = {"partition_by": "run_after", "align": {"cron": "@daily"}}
build_relay_dags(
    "aligning",
    schedule=None,
    subscriptions=[{"origin_job_id": "started_by_asset", "alias": "aligned_proxy", **DAILY}],
    **ROUTE | {"conn_id": "saved_target"},
)

with DAG("lined_up", is_paused_upon_creation=False):
    for name, dates in [("latest", latest("@daily")), ("every", every("@daily", over=-timedelta(days=1)))]:
        ExternalTaskSensor(
            task_id=name,
            external_dag_id="aligned_proxy",
            external_task_id="done",
            execution_date_fn=dates,
            poke_interval=1,
        )
