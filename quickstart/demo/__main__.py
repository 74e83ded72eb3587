"""Start the clusters, show each package, and stop everything again."""

import argparse
import fcntl
import json
import shutil
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from quickstart import ROOT, WORK
from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster
from quickstart.demo.cian import show_cian
from quickstart.demo.proxy import show_proxy
from quickstart.demo.steps import HOME, console, step

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def start_clusters(stack: ExitStack, sandbox: CianSandbox) -> tuple[Cluster, Cluster]:
    producer = Cluster(HOME / "producer", port=8082)
    target = Cluster(HOME / "target", port=8081, services=("api", "scheduler", "dag-processor", "triggerer"))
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
    # Only now, because a collector that finds no triggerer does not watch.
    target.wait(lambda: target.api.get("monitor/health").json()["triggerer"]["status"] == "healthy", "the triggerer")
    shutil.copytree(ROOT / "quickstart/dags/target", target.dags, dirs_exist_ok=True)
    return producer, target


def run_demo(stack: ExitStack, keep: bool) -> None:
    try:
        fcntl.flock(stack.enter_context((WORK / "demo.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit("Another demo is running from this clone. Stop it first.")
    shutil.rmtree(HOME, ignore_errors=True)
    with step("Starting two Airflow clusters and the Cian sandbox"):
        sandbox = stack.enter_context(CianSandbox())
        producer, target = start_clusters(stack, sandbox)
    show_proxy(producer, target)
    show_cian(target, sandbox)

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
