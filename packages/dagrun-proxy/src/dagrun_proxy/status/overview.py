"""Many aliases at a glance, problems first, and the collectors that feed them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from dagrun_proxy.status.aliases import Alias
from dagrun_proxy.status.cells import Attention, Cell, worst
from dagrun_proxy.status.stored import Notice, StoredCollector

LATEST_PARTITIONS = 10
_URGENCY = {Attention.NEEDED: 0, Attention.WARNING: 1, Attention.NONE: 2}


@dataclass(frozen=True)
class Row:
    """An alias's latest partitions. `unreleased` are the cells among them that hold sensors, the most urgent first."""

    alias: Alias
    partitions: list[datetime]
    unreleased: list[Cell]
    notices: list[Notice]
    attention: Attention


@dataclass(frozen=True)
class CollectorRow:
    """`mark` is the time up to which all of its aliases are delivered."""

    collector: StoredCollector
    aliases: int
    mark: datetime | None
    notices: list[Notice]
    attention: Attention


def alias_rows(aliases: Iterable[Alias], now: datetime) -> list[Row]:
    rows = [_alias_row(alias, now) for alias in aliases]
    return sorted(rows, key=lambda row: (_URGENCY[row.attention], not row.unreleased, row.alias.name))


def collector_rows(
    collectors: Iterable[StoredCollector], aliases: Collection[str], now: datetime
) -> list[CollectorRow]:
    """`aliases` are those that the viewer may read. No other is counted or named."""
    rows = [_collector_row(collector, aliases, now) for collector in collectors if collector.is_visible]
    return sorted(rows, key=lambda row: (_URGENCY[row.attention], row.collector.notes.dag_id))


def _alias_row(alias: Alias, now: datetime) -> Row:
    partitions = alias.partitions[-LATEST_PARTITIONS:]
    unreleased = sorted(alias.unreleased(reversed(partitions)), key=lambda cell: _URGENCY[cell.attention])
    notices = alias.notices(now)
    attentions = {cell.attention for cell in unreleased} | {notice.attention for notice in notices}
    return Row(alias, partitions, unreleased, notices, worst(attentions))


def _collector_row(collector: StoredCollector, aliases: Collection[str], now: datetime) -> CollectorRow:
    noted = [each for each in collector.notes.aliases if each.alias in aliases]
    notices = collector.notices(now)
    if collector.notes.problems:
        notices.append(Notice("The last collection had problems."))
    mark = min((each.mark for each in noted if each.mark), default=None)
    return CollectorRow(collector, len(noted), mark, notices, worst({notice.attention for notice in notices}))
