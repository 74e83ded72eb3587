"""Explain a plan to someone who wonders why a sensor waits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

from rich.columns import Columns
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dagrun_proxy.models import RunState
from dagrun_proxy.plan import Action, ProxyState, Step

# Each status has its own symbol, so the grid reads without colour too.
_LOOKS = {
    "released": ("✓", "green", "released"),
    "synthetic": ("s", "cyan", "released, synthetic"),
    "manual": ("h", "cyan", "released by hand or another source"),
    "running": ("…", "yellow", "upstream unfinished"),
    "failed": ("✗", "bold red", "upstream failed"),
    "pending": ("→", "blue", "on its way"),
    "stuck": ("!", "bold magenta", "needs attention"),
    "absent": ("·", "dim", "no upstream run"),
}
_RELEASED = ("released", "synthetic", "manual")
_MAX_REASONS_PER_ALIAS = 5


@dataclass(frozen=True)
class Cell:
    """One partition of one alias."""

    alias: str
    partition: datetime
    status: str
    reason: str
    url: str | None


def explain(step: Step, *, paused: bool) -> Cell:
    url = step.run.url if step.run and step.action is not Action.SYNTHESISE else None
    return Cell(step.subscription.alias, step.partition, *_status(step, paused), url)


def _status(step: Step, paused: bool) -> tuple[str, str]:
    run, proxy = step.run, step.proxy
    if step.action is Action.SYNTHESISE:
        return "pending", "no upstream run; a collection will synthesise one"
    if run and step.action in (Action.CREATE, Action.REPLACE):
        return "pending", f"succeeded upstream at {run.observed_at:%b %d %H:%M}, not collected yet"
    upstream = "there is no upstream run"
    if run:
        upstream = {
            RunState.SUCCESS: "succeeded upstream",
            RunState.UNFINISHED: f"upstream run {run.source_run_id} has not finished",
            RunState.FAILED: f"upstream run {run.source_run_id} failed",
        }[run.state]
    if proxy and proxy.state is ProxyState.FOREIGN_FAILED:
        return "stuck", f"{upstream}; the failed run {proxy.run_id} holds this date: clear or delete it"
    if proxy and proxy.state in (ProxyState.GREEN, ProxyState.FOREIGN):
        if step.action.writes:
            return "stuck", f"still released, but {upstream}; the next collection withdraws it"
        if proxy.run_state not in ("queued", "running"):
            if proxy.state is ProxyState.FOREIGN:
                return "manual", f"released by the run {proxy.run_id}"
            return ("synthetic" if proxy.synthetic else "released"), upstream
        if paused:
            return "stuck", "delivered, but the proxy DAG is paused: unpause it"
        if step.partition > datetime.now(UTC):
            return "pending", "delivered, and held until its date"
        return "pending", "delivered; the scheduler has yet to complete the proxy run"
    if run is None:
        return ("stuck", f"{upstream}, and the proxy run failed") if proxy else ("absent", upstream)
    return ("failed" if run.state == RunState.FAILED else "running"), upstream


def draw(console: Console, aliases: Sequence[str], cells: Iterable[Cell], *, complete: bool = True) -> None:
    """Draw the grid, its legend, and the reason for each partition that is not released."""
    rows: dict[str, dict[datetime, Cell]] = {alias: {} for alias in aliases}
    for cell in sorted(cells, key=lambda cell: cell.partition):
        rows[cell.alias][cell.partition] = cell
    # An hourly alias in the same grid would push the daily ones out of sight.
    grids = defaultdict(list)
    for alias, row in rows.items():
        gaps = sorted(later - earlier for earlier, later in pairwise(row))
        grids[bool(gaps) and gaps[len(gaps) // 2] < timedelta(hours=23)].append(alias)
    width = max(map(len, aliases))
    for _, members in sorted(grids.items()):
        console.print(_grid({alias: rows[alias] for alias in members}, width, console.width), "")

    used = {"absent", *(cell.status for row in rows.values() for cell in row.values())}
    legend = (
        Text.assemble((symbol, style), f" {meaning}")
        for status, (symbol, style, meaning) in _LOOKS.items()
        if status in used
    )
    console.print(Columns(legend, padding=(0, 3)))
    if (reasons := _reasons(rows)).row_count:
        console.print("\n[bold]Why sensors wait[/]", reasons)
    elif complete:
        console.print("\n[green]Every partition that upstream has run is released.[/]")


def _grid(rows: dict[str, dict[datetime, Cell]], alias_width: int, width: int) -> Table:
    dates = sorted({date for row in rows.values() for date in row})[-max(1, (width - alias_width) // 8) :]
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("UTC", style="bold", min_width=min(alias_width, width // 2), overflow="fold")
    with_time = any(date.time() != time() for date in dates)
    for date in dates:
        table.add_column(f"{date:%b %d}" + (f"\n{date:%H:%M}" if with_time else ""), justify="center")
    for alias, row in rows.items():
        table.add_row(alias, *(_symbol(row[date].status if date in row else "absent") for date in dates))
    return table


def _reasons(rows: dict[str, dict[datetime, Cell]]) -> Table:
    table = Table(box=None, pad_edge=False, show_header=False)
    for column in ("symbol", "alias", "partition", "reason"):
        table.add_column(overflow="fold", no_wrap=column != "reason")
    for alias, row in rows.items():
        waiting = [cell for cell in reversed(row.values()) if cell.status not in _RELEASED]
        for cell in waiting[:_MAX_REASONS_PER_ALIAS]:
            reason = Text(cell.reason, style=f"link {cell.url}" if cell.url else "")
            table.add_row(_symbol(cell.status), Text(alias, "bold"), f"{cell.partition:%b %d %H:%M}", reason)
        if older := len(waiting[_MAX_REASONS_PER_ALIAS:]):
            table.add_row("", Text(alias, "bold"), "", Text(f"and {older} older ones: see --json", "dim"))
        if not row:
            table.add_row(_symbol("absent"), Text(alias, "bold"), "", "no run found; try an earlier --since")
    return table


def _symbol(status: str) -> Text:
    return Text(*_LOOKS[status][:2])
