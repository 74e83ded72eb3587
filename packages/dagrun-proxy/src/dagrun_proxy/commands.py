"""What `dagrun-proxy status` and `dagrun-proxy sync` do."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TextIO

from airflow.models.connection import Connection
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID
from rich.text import Text

from dagrun_proxy.config import Settings
from dagrun_proxy.errors import AirflowApiError, AirflowNotFoundException, describe
from dagrun_proxy.models import END_OF_TIME, ObservationWindow, Problem
from dagrun_proxy.operators.proxy import DAGRunProxyOperator
from dagrun_proxy.relay import Relay
from dagrun_proxy.status import Cell, draw, explain

try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:  # Airflow 3.1
    from airflow.models.dagbag import DagBag  # type: ignore[no-redef,attr-defined,unused-ignore]


class UsageError(Exception):
    """The command cannot start."""


@dataclass(frozen=True)
class Collector:
    dag_id: str
    task_id: str
    settings: Settings

    @property
    def aliases(self) -> list[str]:
        return [subscription.alias for subscription in self.settings.subscriptions]

    @property
    def heading(self) -> Text:
        route = f"  {self.settings.conn_id} → {self.settings.target_conn_id}"
        return Text.assemble((f"{self.dag_id}.{self.task_id}", "bold underline"), (route, "dim"))


def find_collectors(file: Path, aliases: Sequence[str]) -> list[Collector]:
    """Load a DAG file and return its collectors, cut down to `aliases` if any are given."""
    sys.path.append(str(file.resolve().parent))
    bag = DagBag(dag_folder=None, collect_dags=False)
    dags = bag.process_file(str(file.resolve()), safe_mode=False)  # type: ignore[no-untyped-call]
    for error in bag.import_errors.values():
        raise UsageError(f"{file} cannot be loaded:\n{error}")
    tasks = [task for dag in dags for task in dag.tasks if isinstance(task, DAGRunProxyOperator)]
    if not tasks:
        raise UsageError(f"{file} defines no DAGRunProxyOperator")
    wanted = {alias.strip() for given in aliases for alias in given.split(",")} - {""}
    collectors = []
    for task in tasks:
        if chosen := tuple(each for each in task.settings.subscriptions if not wanted or each.alias in wanted):
            collectors.append(Collector(task.dag_id, task.task_id, replace(task.settings, subscriptions=chosen)))
    if unknown := wanted.difference(*(collector.aliases for collector in collectors)):
        raise UsageError(f"no collector in {file} has the alias {', '.join(map(repr, sorted(unknown)))}")
    for conn_id in {name for each in collectors for name in (each.settings.conn_id, each.settings.target_conn_id)}:
        _export_connection(conn_id)
    return sorted(collectors, key=lambda collector: (collector.dag_id, collector.task_id))


def _export_connection(conn_id: str) -> None:
    """Outside a task, hooks cannot see the metadata database. They do see the environment."""
    # A plugin may not need its connection, and a hook that does will report it.
    with suppress(AirflowNotFoundException):
        conn = Connection.get_connection_from_secrets(conn_id)
        names = ("conn_type", "host", "schema", "port", "login", "password", "extra")
        os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps({name: getattr(conn, name) for name in names})


def status(collectors: Sequence[Collector], since: datetime, output: TextIO, *, as_json: bool) -> int:
    console, results, failed = Console(file=output, highlight=False), [], False
    for collector in collectors:
        cells, problems = _check(collector, since)
        failed |= bool(problems)
        if as_json:
            results.append(
                {
                    "dag_id": collector.dag_id,
                    "task_id": collector.task_id,
                    "aliases": collector.aliases,
                    "partitions": [asdict(cell) for cell in cells],
                    "problems": [asdict(problem) for problem in problems],
                }
            )
            continue
        console.print(collector.heading, "", sep="\n")
        # An empty row would say that upstream has no runs, when it could not be read.
        unread = {problem.alias for problem in problems} - {cell.alias for cell in cells}
        if readable := [alias for alias in collector.aliases if alias not in unread]:
            draw(console, readable, cells, complete=not problems)
        _print_problems(console, problems)
    if as_json:
        print(json.dumps({"collectors": results}, indent=2, default=datetime.isoformat), file=output)
    return int(failed)


def _check(collector: Collector, since: datetime) -> tuple[list[Cell], list[Problem]]:
    windows = dict.fromkeys(collector.aliases, ObservationWindow(since, None))
    with Relay.connect(collector.settings) as relay:
        report = relay.preview(windows, survey=(since, END_OF_TIME))
        problems = report.problems + [
            Problem("target", alias, "the proxy DAG is paused, so its runs release nobody.") for alias in report.paused
        ]
        # The collector need not live in the target, and the report already covers a target that is down.
        with suppress(AirflowApiError):
            dag = relay.target.hook.find_dags([collector.dag_id]).get(collector.dag_id) if report.steps else None
            if dag and dag.is_paused:
                problems.append(Problem("target", dag.dag_id, "the collector DAG is paused."))
    # Where the source could not be read, "there is no upstream run" would be a guess.
    unread = {problem.alias for problem in report.seen.problems}
    steps = (step for step in report.steps.values() if step.run or step.subscription.alias not in unread)
    return [explain(step, paused=step.subscription.alias in report.paused) for step in steps], problems


def sync(
    collectors: Sequence[Collector], since: datetime, until: datetime | None, output: TextIO, *, dry_run: bool
) -> int:
    console, failed = Console(file=output, highlight=False), False
    for collector in collectors:
        console.print(collector.heading)
        windows = dict.fromkeys(collector.aliases, ObservationWindow(since, until))
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        bar = Progress(*columns, console=Console(stderr=True), transient=True)
        with Relay.connect(collector.settings) as relay, bar:
            task = bar.add_task("Reading", total=None)
            report = relay.preview(windows) if dry_run else relay.collect(windows, partial(_advance, bar, task))
        for (alias, partition), step in report.steps.items():
            if step.action.writes and (dry_run or step.proxy):
                console.print(f"{step.action:<10} {alias}  {partition.isoformat()}", soft_wrap=True)
        counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items() if count or name == "created")
        console.print(f"{'Dry run, nothing changed' if dry_run else 'Done'}: {counts.replace('_', ' ')}")
        for alias in report.paused:
            console.print(f"{alias}: the proxy DAG is paused, so its runs release nobody.", style="yellow")
        _print_problems(console, report.problems)
        failed |= bool(report.problems)
    return int(failed)


def _advance(bar: Progress, task: TaskID, finished: int, total: int) -> None:
    bar.update(task, description="Writing", completed=finished, total=total)


def _print_problems(console: Console, problems: Sequence[Problem]) -> None:
    if problems:
        console.print("\n[bold red]Problems[/]")
    for line in describe(problems):
        console.print(Text(line))
    console.print()
