"""The status of one partition of one alias."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    RELEASED = "released"
    SYNTHETIC = "synthetic"
    MANUAL = "manual"
    RUNNING = "running"
    FAILED = "failed"
    PENDING = "pending"
    PAUSED = "paused"
    UNREACHABLE = "unreachable"
    STUCK = "stuck"
    ABSENT = "absent"


class Attention(StrEnum):
    NONE = "none"
    WARNING = "warning"  # worth knowing, but nothing is wrong on this side
    NEEDED = "needed"  # it stays as it is until a person acts


def worst(attentions: Collection[Attention]) -> Attention:
    for attention in (Attention.NEEDED, Attention.WARNING):
        if attention in attentions:
            return attention
    return Attention.NONE


class Key(NamedTuple):
    """A status's entry in the legend. Each has its own symbol, so that a grid reads without colour too."""

    symbol: str
    meaning: str


LEGEND = {
    Status.RELEASED: Key("✓", "released"),
    Status.SYNTHETIC: Key("s", "released, synthetic"),
    Status.MANUAL: Key("h", "released by hand or another source"),
    Status.RUNNING: Key("…", "upstream unfinished"),
    Status.FAILED: Key("✗", "upstream failed"),
    Status.PENDING: Key("→", "on its way"),
    Status.PAUSED: Key("p", "upstream paused"),
    Status.UNREACHABLE: Key("?", "no collection will reach it"),
    Status.STUCK: Key("!", "needs attention"),
    Status.ABSENT: Key("·", "no upstream run"),
}


@dataclass(frozen=True)
class Cell:
    """`url` is the source run's page."""

    alias: str
    partition: datetime
    status: Status
    reason: str
    url: str | None
    attention: Attention = Attention.NONE

    @property
    def is_released(self) -> bool:
        return self.status in (Status.RELEASED, Status.SYNTHETIC, Status.MANUAL)
