"""Proxy DAGs for the target Airflow."""

from datetime import datetime, timezone

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from dagrun_proxy.dags import build_proxy_dags

build_proxy_dags(["a", "b", "c", *(f"many_{number}" for number in range(120))])
build_proxy_dags(["since_2026"], start_date=datetime(2026, 1, 1, tzinfo=timezone.utc))

with build_proxy_dags(["with_more_work"])["with_more_work"]:
    BashOperator(task_id="work", bash_command="true")

with DAG("with_other_work", tags=["dagrun-proxy"], is_paused_upon_creation=False):
    BashOperator(task_id="done", bash_command="true")
