"""`dagrun-proxy sync`: load history."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TextIO

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dagrun_proxy.cli.printing import print_heading, print_problems
from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.collection import collect, preview
from dagrun_proxy.engine.report import Report
from dagrun_proxy.engine.sides import connect
from dagrun_proxy.models import ObservationWindow
from dagrun_proxy.status.survey import Collector


def sync(
    collectors: Sequence[Collector], since: datetime, until: datetime | None, output: TextIO, *, dry_run: bool
) -> int:
    console = Console(file=output, highlight=False)
    exit_status = 0
    for collector in collectors:
        print_heading(console, collector)
        report = _load(collector, ObservationWindow(since, until), dry_run)
        _print_report(console, report, dry_run)
        if report.problems:
            exit_status = 1
    return exit_status


def _load(collector: Collector, window: ObservationWindow, dry_run: bool) -> Report:
    assignment = Assignment.for_window(window, collector.settings, collector.marks)
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True)
    task = bar.add_task("Reading", total=None)

    def show_progress(finished: int, total: int) -> None:
        bar.update(task, description="Writing", completed=finished, total=total)

    with connect(collector.settings) as sides, bar:
        if dry_run:
            return preview(sides, assignment)
        return collect(sides, assignment, show_progress)


def _print_report(console: Console, report: Report, dry_run: bool) -> None:
    for step in report.steps:
        changes_a_run = step.proxy is not None
        if step.action.writes and (dry_run or changes_a_run):
            console.print(f"{step.action:<10} {step.alias}  {step.partition.isoformat()}", soft_wrap=True)
    verdict = "Dry run, nothing changed" if dry_run else "Done"
    console.print(f"{verdict}: {_in_words(report.counts)}")
    for alias in report.proxies.paused:
        console.print(f"{alias}: the proxy DAG is paused, so its runs release nobody.", style="yellow")
    print_problems(console, report.problems)
    console.print()


def _in_words(counts: Mapping[str, int]) -> str:
    shown = [f"{count:,} {name}" for name, count in counts.items() if count or name == "created"]
    return ", ".join(shown).replace("_", " ")
