"""What both halves of the demo use: its console, its checks, and ways to wait for a run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console

from quickstart import WORK
from quickstart.cluster import Cluster

HOME = WORK / "demo"
console = Console(highlight=False, soft_wrap=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    started = time.monotonic()
    console.print(f"{title} ...", end=" ")
    yield
    console.print(f"[green]ok[/] [dim]{time.monotonic() - started:.0f} s")


def check(holds: object, failure: str) -> None:
    if not holds:
        raise RuntimeError(failure)


def first_run(cluster: Cluster, dag_id: str) -> dict[str, Any]:
    """Wait for a DAG's first run, which must succeed."""

    def runs() -> Any:
        for error in cluster.api.get("importErrors").json().get("import_errors", []):
            raise RuntimeError(f"{error['filename']} cannot be imported:\n{error['stack_trace']}")
        return cluster.api.get(f"dags/{dag_id}/dagRuns").json().get("dag_runs")

    return finished_run(cluster, dag_id, cluster.wait(runs, f"a run of {dag_id}")[0]["dag_run_id"])


def finished_run(cluster: Cluster, dag_id: str, run_id: str) -> dict[str, Any]:
    check(cluster.wait_for_run(dag_id, run_id) == "success", f"{dag_id} failed; see {cluster.home / 'logs'}")
    return cluster.api.get(f"dags/{dag_id}/dagRuns/{run_id}").json()


def returned(cluster: Cluster, run: dict[str, Any], task_id: str) -> Any:
    path = f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances/{task_id}/xcomEntries/return_value"
    return cluster.api.get(path).raise_for_status().json()["value"]
