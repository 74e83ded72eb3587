"""dagrun-proxy releases a consumer in one cluster when a DAG succeeds in the other."""

import subprocess
from datetime import datetime, timedelta
from typing import Any

from quickstart.cluster import Cluster
from quickstart.demo.steps import HOME, check, console, finished_run, first_run, step


def show_proxy(producer: Cluster, target: Cluster) -> None:
    with step("Running daily_orders on the producer"):
        source = first_run(producer, "daily_orders")
    with step("Collecting it into the target as a proxy run"):
        proxy = first_run(target, "daily_orders")
        check(proxy["conf"]["source_run_id"] == source["dag_run_id"], "the proxy run is not of the producer's run")
    with step("Releasing orders_consumer through ExternalTaskSensor"):
        consumer = first_run(target, "orders_consumer")
    with step("Running an earlier day on the producer, while the collector watches"):
        earlier_day = datetime.fromisoformat(source["logical_date"]) - timedelta(days=1)
        delay = _watched_release(producer, target, earlier_day)

    console.print("\n[bold]dagrun-proxy")
    for title, run in (("Proxy run", proxy), ("Consumer", consumer)):
        console.print(f"{title:<10}{run['dag_id']} for {run['logical_date'][:10]}: {run['state']}, {run['dag_run_id']}")
    console.print(f"Watched   {earlier_day:%Y-%m-%d} was released {delay.total_seconds():.1f} s after it succeeded")
    console.print(f"Page      {target.url}/dagrun-proxy")
    _print_status(target)


def _watched_release(producer: Cluster, target: Cluster, date: datetime) -> timedelta:
    """Return the time from the producer's success to the green proxy task."""
    target.wait(lambda: _tasks(target, "orders_relay", state="deferred"), "the collector to watch")
    interval = {"data_interval_start": date, "data_interval_end": date + timedelta(days=1)}
    source = finished_run(producer, "daily_orders", producer.trigger("daily_orders", date, **interval))
    green = {"state": "success", "logical_date_lte": date.isoformat()}
    [task] = target.wait(lambda: _tasks(target, "daily_orders", **green), "the proxy run")
    return datetime.fromisoformat(task["end_date"]) - datetime.fromisoformat(source["end_date"])


def _tasks(cluster: Cluster, dag_id: str, **filters: str) -> Any:
    answer = cluster.api.get(f"dags/{dag_id}/dagRuns/~/taskInstances", params=filters)
    return answer.raise_for_status().json()["task_instances"]


def _print_status(target: Cluster) -> None:
    console.print("\n[dim]$ dagrun-proxy status orders_relay.py")
    status = [target.python.with_name("dagrun-proxy"), "status", target.dags / "orders_relay.py"]
    with (HOME / "status.log").open("w") as log:
        check(subprocess.run(status, env=target.env, stderr=log).returncode == 0, "dagrun-proxy status failed")
