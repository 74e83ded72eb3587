"""A load that announces its changes, and a DAG that they start."""

from datetime import timedelta

import pendulum

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

try:
    from airflow.sdk import DAG, Asset, task
except ImportError:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task

CALLS = Asset("cian_calls")
OPTIONS = {"start_date": pendulum.datetime(2026, 1, 1), "is_paused_upon_creation": False, "catchup": False}


def fail_if_asked(context, result):
    if context["ti"].try_number <= context["params"]["failing_tries"]:
        raise RuntimeError("The load has ended, and its task fails all the same.")


with DAG("cian_load", schedule=None, params={"failing_tries": 0}, **OPTIONS):
    CianToPostgresOperator(
        task_id="load",
        account_ids="all",
        date_from="2026-03-01",
        date_to="2026-03-03",
        postgres_conn_id="warehouse",
        table="calls",
        asset=CALLS,
        retries=1,
        retry_delay=timedelta(0),
        post_execute=fail_if_asked,
    )

with DAG("cian_consumer", schedule=[CALLS], **OPTIONS):
    task(lambda: None, task_id="consume")()
