"""`dagrun-proxy status`: show what is released, and why the rest waits."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, TextIO

from rich.console import Console

from dagrun_proxy.cli.grid import draw
from dagrun_proxy.cli.printing import print_heading, print_problems
from dagrun_proxy.status.cells import Attention
from dagrun_proxy.status.survey import Collector, Survey, survey


def status(
    collectors: Sequence[Collector], since: datetime, output: TextIO, *, as_json: bool, strict: bool = False
) -> int:
    surveys = [survey(collector, since) for collector in collectors]
    if as_json:
        results = list(map(_as_json, collectors, surveys))
        print(json.dumps({"collectors": results}, indent=2, default=datetime.isoformat), file=output)
    else:
        console = Console(file=output, highlight=False)
        for collector, found in zip(collectors, surveys, strict=True):
            _print(console, collector, found)
    tolerated = [Attention.NONE] if strict else [Attention.NONE, Attention.WARNING]
    return int(any(found.attention not in tolerated for found in surveys))


def _as_json(collector: Collector, found: Survey) -> dict[str, Any]:
    return {
        "dag_id": collector.task.dag_id,
        "task_id": collector.task.task_id,
        "aliases": collector.aliases,
        "partitions": list(map(asdict, found.cells)),
        "problems": list(map(asdict, found.problems)),
        "warnings": list(map(asdict, found.warnings)),
    }


def _print(console: Console, collector: Collector, found: Survey) -> None:
    print_heading(console, collector)
    console.print()
    # An empty row would say that upstream has no runs, when it could not be read.
    unread = {problem.alias for problem in found.problems} - {cell.alias for cell in found.cells}
    readable = [alias for alias in collector.aliases if alias not in unread]
    if readable:
        draw(console, readable, found.cells, complete=not found.problems and not found.warnings)
    print_problems(console, found.warnings, "[bold yellow]Warnings[/]")
    print_problems(console, found.problems)
    console.print()
