"""A source, its collectors and proxies, and consumers whose sensors wait in every way."""

from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

from dagrun_proxy.dags import build_relay_dags
from dagrun_proxy.dates import every, latest

RELAYS = {
    "sales_relay": {"orders": "daily_orders"},
    "warehouse_relay": {name: f"dwh.{name}" for name in ["clicks", "customers", "inventory", "refunds", "shipments"]},
    "finance_relay": {"ledger": "general_ledger", "payroll": "monthly_payroll"},
}
for relay, jobs in RELAYS.items():
    subscriptions = [{"alias": alias, "origin_job_id": job} for alias, job in jobs.items()]
    route = {"conn_id": "source", "target_conn_id": "target", "lookback_seconds": 3600}
    globals().update(build_relay_dags(relay, subscriptions=subscriptions, schedule=None, **route))

with DAG("daily_orders"):
    EmptyOperator(task_id="load")


class TeamSensor(ExternalTaskSensor):
    pass


with DAG("report", params={"upstream": "orders"}, is_paused_upon_creation=False):
    orders = {"external_dag_id": "orders", "external_task_id": "done", "poke_interval": 600}
    rescheduled = orders | {"mode": "reschedule"}
    ExternalTaskSensor(task_id="off_schedule", **rescheduled)
    ExternalTaskSensor(task_id="poking", execution_delta=timedelta(hours=6), **orders)
    TeamSensor(task_id="deferred", execution_date_fn=latest("@daily"), deferrable=True, **orders)
    mistaken = {"external_dag_id": "{{ params.upstream }}", "external_task_id": "load"}
    ExternalTaskSensor(task_id="wrong_task", **rescheduled | mistaken)
    ExternalTaskSensor(task_id="wrong_dag", **rescheduled | {"external_dag_id": "order"})
    EmptyOperator(task_id="no_sensor")
    ExternalTaskSensor.partial(task_id="mapped", **rescheduled).expand(
        execution_delta=[timedelta(hours=6), timedelta(hours=-18)]
    )

with DAG("weekly_report"):
    ExternalTaskSensor(task_id="all_days", execution_date_fn=every("@daily", over=timedelta(weeks=-1)), **orders)
    ExternalTaskSensor(task_id="local", external_dag_id="daily_orders")
