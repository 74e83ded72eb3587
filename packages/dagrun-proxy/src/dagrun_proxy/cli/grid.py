"""Draw the status of aliases and partitions in a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise
from statistics import median_high

from rich.columns import Columns
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dagrun_proxy.status.cells import LEGEND, Cell, Status

_STYLES = {
    Status.RELEASED: "green",
    Status.SYNTHETIC: "cyan",
    Status.MANUAL: "cyan",
    Status.RUNNING: "yellow",
    Status.FAILED: "bold red",
    Status.PENDING: "blue",
    Status.PAUSED: "bold magenta",
    Status.UNREACHABLE: "bold magenta",
    Status.STUCK: "bold magenta",
    Status.ABSENT: "dim",
}
_MAX_REASONS_PER_ALIAS = 5
_COLUMN_WIDTH = 8
_SHORTEST_DAY = timedelta(hours=23)

_Row = dict[datetime, Cell]
_Rows = Mapping[str, _Row]


def draw(console: Console, aliases: Sequence[str], cells: Iterable[Cell], *, complete: bool = True) -> None:
    """Draw the grid, its legend, and the reason for each partition that is not released."""
    rows: dict[str, _Row] = {alias: {} for alias in aliases}
    for cell in sorted(cells, key=lambda cell: cell.partition):
        rows[cell.alias][cell.partition] = cell

    # An hourly alias in the same grid would push the daily ones out of sight.
    frequent = {alias: row for alias, row in rows.items() if _runs_more_than_daily(row)}
    daily = {alias: row for alias, row in rows.items() if alias not in frequent}
    alias_width = max(map(len, aliases))
    for group in filter(None, (daily, frequent)):
        console.print(_grid(group, alias_width, console.width), "")
    console.print(_legend(rows))

    reasons = _reasons(rows)
    if reasons.row_count:
        console.print("\n[bold]Why sensors wait[/]", reasons)
    elif complete:
        console.print("\n[green]Every partition that upstream has run is released.[/]")


def _runs_more_than_daily(row: _Row) -> bool:
    pauses = [(later - earlier).total_seconds() for earlier, later in pairwise(row)]
    return bool(pauses) and median_high(pauses) < _SHORTEST_DAY.total_seconds()


def _grid(rows: _Rows, alias_width: int, width: int) -> Table:
    columns_that_fit = max(1, (width - alias_width) // _COLUMN_WIDTH)
    dates = sorted(set().union(*rows.values()))[-columns_that_fit:]
    all_at_midnight = all(date.time() == time.min for date in dates)
    heading = "%b %d" if all_at_midnight else "%b %d\n%H:%M"

    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("UTC", style="bold", min_width=min(alias_width, width // 2), overflow="fold")
    for date in dates:
        table.add_column(date.strftime(heading), justify="center")
    for alias, row in rows.items():
        statuses = [row[date].status if date in row else Status.ABSENT for date in dates]
        table.add_row(alias, *map(_symbol, statuses))
    return table


def _legend(rows: _Rows) -> Columns:
    used = {Status.ABSENT}
    for row in rows.values():
        used.update(cell.status for cell in row.values())
    entries = [Text.assemble(_symbol(status), f" {LEGEND[status].meaning}") for status in LEGEND if status in used]
    return Columns(entries, padding=(0, 3))


def _reasons(rows: _Rows) -> Table:
    table = Table(box=None, pad_edge=False, show_header=False)
    for column in ("symbol", "alias", "partition", "reason"):
        table.add_column(overflow="fold", no_wrap=column != "reason")
    for alias, row in rows.items():
        _add_reasons(table, Text(alias, "bold"), row)
    return table


def _add_reasons(table: Table, alias: Text, row: _Row) -> None:
    if not row:
        table.add_row(_symbol(Status.ABSENT), alias, "", "no run found; try an earlier --since")
    waiting = [cell for cell in reversed(row.values()) if not cell.is_released]
    for cell in waiting[:_MAX_REASONS_PER_ALIAS]:
        reason = Text(cell.reason, style=f"link {cell.url}" if cell.url else "")
        table.add_row(_symbol(cell.status), alias, f"{cell.partition:%b %d %H:%M}", reason)
    not_shown = len(waiting) - _MAX_REASONS_PER_ALIAS
    if not_shown > 0:
        table.add_row("", alias, "", Text(f"and {not_shown} older ones: see --json", "dim"))


def _symbol(status: Status) -> Text:
    return Text(LEGEND[status].symbol, _STYLES[status])
