"""What both commands print."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from dagrun_proxy.errors import describe
from dagrun_proxy.models import Problem
from dagrun_proxy.status.survey import Collector


def print_heading(console: Console, collector: Collector) -> None:
    name = f"{collector.task.dag_id}.{collector.task.task_id}"
    route = f"  {collector.settings.conn_id} → {collector.settings.target_conn_id}"
    console.print(Text.assemble((name, "bold underline"), (route, "dim")))


def print_problems(console: Console, problems: Sequence[Problem], title: str = "[bold red]Problems[/]") -> None:
    if not problems:
        return
    console.print(f"\n{title}")
    for line in describe(problems):
        console.print(Text(line))
