"""Both packages at work on two real Airflow clusters. Start it with demo.sh."""

import argparse
import fcntl
import json
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from quickstart import ROOT, WORK
from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster

HOME = WORK / "demo"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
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


def start_clusters(stack: ExitStack, sandbox: CianSandbox) -> tuple[Cluster, Cluster]:
    producer, target = Cluster(HOME / "producer", port=8082), Cluster(HOME / "target", port=8081)
    connections = {
        "PRODUCER_AIRFLOW": producer.connection,
        "TARGET_AIRFLOW": target.connection,
        "CIAN_DEFAULT": sandbox.connection(),
    }
    target.env |= {f"AIRFLOW_CONN_{name}": json.dumps(fields) for name, fields in connections.items()}
    shutil.copytree(ROOT / "quickstart/dags/producer", producer.dags, dirs_exist_ok=True)
    for cluster in (producer, target):
        stack.callback(cluster.stop)
    with ThreadPoolExecutor() as pool:
        list(pool.map(Cluster.start, (producer, target)))
    return producer, target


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


def collect_now(target: Cluster) -> dict[str, int]:
    return returned(target, finished_run(target, "orders_relay", target.trigger("orders_relay")), "collect")


def show_proxy(producer: Cluster, target: Cluster) -> tuple[dict[str, Any], dict[str, Any]]:
    with step("Running daily_orders on the producer"):
        source = first_run(producer, "daily_orders")
    with step("Collecting it into the target as a proxy run"):
        shutil.copytree(ROOT / "quickstart/dags/target", target.dags, dirs_exist_ok=True)
        first_run(target, "orders_relay")
        collect_now(target)  # rather than wait for the next scheduled collection
        proxy = first_run(target, "daily_orders")
        check(proxy["conf"]["source_run_id"] == source["dag_run_id"], "the proxy run is not of the producer's run")
    with step("Releasing orders_consumer through ExternalTaskSensor"):
        consumer = first_run(target, "orders_consumer")
    with step("Collecting again, which must create nothing"):
        counts = collect_now(target)
        check((counts["already_exists"], counts["created"]) == (1, 0), f"the collector returned {counts}")
    return proxy, consumer


def show_cian(target: Cluster, sandbox: CianSandbox) -> tuple[Table, str]:
    with step("Collecting a week of three Cian cabinets from the sandbox"):
        run = first_run(target, "cian_week")
        rows: dict[str, dict[str, int]] = {}
        for file in returned(target, run, "files"):
            count = len(Path(file["path"]).read_text().splitlines())
            check(count == len(sandbox.reports(file["account_id"], file["date"])), f"{file['path']} is incomplete")
            rows.setdefault(Path(file["path"]).name, {})[file["account_id"]] = count
        check([len(day) for day in rows.values()] == [len(sandbox.tokens)] * 7, "some days are missing")
        workbook = returned(target, run, "workbook")
        check(Path(workbook).is_file(), f"{workbook} was not written")
    cabinets = (Column(f"cabinet {cabinet}", justify="right") for cabinet in sandbox.tokens)
    table = Table("Rows in", *cabinets, box=None, pad_edge=False)
    for name, counts in rows.items():
        table.add_row(name, *map(str, counts.values()))
    return table, workbook


def run_demo(stack: ExitStack, keep: bool) -> None:
    try:
        fcntl.flock(stack.enter_context((WORK / "demo.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit("Another demo is running from this clone. Stop it first.")
    shutil.rmtree(HOME, ignore_errors=True)
    with step("Starting two Airflow clusters and the Cian sandbox"):
        sandbox = stack.enter_context(CianSandbox())
        producer, target = start_clusters(stack, sandbox)
    proxy, consumer = show_proxy(producer, target)
    files, workbook = show_cian(target, sandbox)

    console.print("\n[bold]airflow-provider-cian")
    console.print(f"Files     {target.home / 'cian'}/CABINET/RUN/\nWorkbook  {workbook}", files, sep="\n")
    console.print("\n[bold]dagrun-proxy")
    for title, run in (("Proxy run", proxy), ("Consumer", consumer)):
        console.print(f"{title:<10}{run['dag_id']} for {run['logical_date'][:10]}: {run['state']}, {run['dag_run_id']}")
    console.print("\n[dim]$ dagrun-proxy status orders_relay.py")
    status = [target.python.with_name("dagrun-proxy"), "status", target.dags / "orders_relay.py"]
    with (HOME / "status.log").open("w") as log:
        check(subprocess.run(status, env=target.env, stderr=log).returncode == 0, "dagrun-proxy status failed")

    if keep:
        for cluster in (producer, target):
            console.print(f"{cluster.home.name:<10}{cluster.url}  user {cluster.username}, password {cluster.password}")
        console.print("Press Ctrl-C to stop.")
        with suppress(KeyboardInterrupt):
            signal.pause()


def interrupt_once(*_: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # a second Ctrl-C would cut the clean-up short
    raise KeyboardInterrupt


def main() -> int:
    parser = argparse.ArgumentParser("demo.sh", description="Show both packages at work on real Airflow.")
    parser.add_argument("--keep", action="store_true", help="leave the clusters up until Ctrl-C")
    keep = parser.parse_args().keep
    for number in STOP_SIGNALS:
        signal.signal(number, interrupt_once)
    try:
        with ExitStack() as stack:
            run_demo(stack, keep)
    except KeyboardInterrupt:
        console.print("\nStopped.")
        return 130
    except Exception as error:
        HOME.mkdir(parents=True, exist_ok=True)
        (HOME / "demo.log").write_text(traceback.format_exc())
        console.print(f"\nFailed: {error}\nThe logs are in {HOME}", style="red", markup=False)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
