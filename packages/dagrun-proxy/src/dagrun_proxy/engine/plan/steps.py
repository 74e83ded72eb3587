"""The planner's words: what the target holds, and what is to be done about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from dagrun_proxy.models import ExternalRunEvent, Problem, Span, Subscription


class ProxyState(StrEnum):
    """What the target holds at a partition."""

    GREEN = "green"  # ours, and successful or about to be
    FAILED = "failed"  # ours
    HALF_MIRRORED = "half_mirrored"  # our mirrored failure that is not failed: it was cleared, or never finished
    FOREIGN = "foreign"  # triggered or released by hand, or made from another source
    FOREIGN_FAILED = "foreign_failed"
    TASK_SKIPPED = "task_skipped"  # ours and successful, but someone marked the run, which skipped its task

    @property
    def is_our_release(self) -> bool:
        return self in (ProxyState.GREEN, ProxyState.TASK_SKIPPED)


class Action(StrEnum):
    WAIT = "wait"
    KEEP = "keep"
    BLOCKED = "blocked"
    CREATE = "create"
    SYNTHESISE = "synthesise"
    REPLACE = "replace"
    WITHDRAW = "withdraw"
    MIRROR = "mirror"
    REPAIR = "repair"

    @property
    def writes(self) -> bool:
        return self not in (Action.WAIT, Action.KEEP, Action.BLOCKED)

    @property
    def releases(self) -> bool:
        return self in (Action.CREATE, Action.SYNTHESISE, Action.REPLACE)

    @property
    def makes_a_run(self) -> bool:
        return self.releases or self is Action.MIRROR


@dataclass(frozen=True, slots=True)
class ProxyRun:
    """A run of a proxy DAG.

    `run_state` is Airflow's word for its state. `source_run_id` is set if it stands for a run of the followed job.
    """

    run_id: str
    state: ProxyState
    run_state: str = "success"
    synthetic: bool = False
    source_logical_date: datetime | None = None
    interval: Span | None = None
    source_run_id: str | None = None
    mirrored: bool = False

    @property
    def releases(self) -> bool:
        """Whether consumers are released, or soon will be."""
        return self.state.is_our_release or self.state is ProxyState.FOREIGN


SourceRuns = Mapping[datetime, Sequence[ExternalRunEvent]]
"""One alias's source runs, by partition."""
ProxyRuns = Mapping[datetime, ProxyRun]
"""One alias's runs in the target, by partition."""


@dataclass(frozen=True)
class Gap:
    """The partitions strictly between a released one, `baseline`, and an observed success."""

    baseline: datetime
    observed: datetime
    period: timedelta


@dataclass(frozen=True, slots=True)
class Step:
    """What to do about one partition.

    Attributes:
        run: The source run that decides the partition's state. For a synthetic run, its later neighbour.
        proxy: What the target holds.
        gap: The gap that this step helps to fill.
        interval: The data interval of a synthetic run.
        announces: Whether the new run emits an event on the subscription's asset.
    """

    subscription: Subscription
    partition: datetime
    action: Action
    run: ExternalRunEvent | None
    proxy: ProxyRun | None
    gap: Gap | None = None
    interval: Span | None = None
    announces: bool = False

    @property
    def alias(self) -> str:
        return self.subscription.alias

    @property
    def key(self) -> tuple[str, datetime]:
        return self.alias, self.partition


class Plan(NamedTuple):
    """Steps, and what cannot be done."""

    steps: list[Step]
    problems: list[Problem]


def name_dates(dates: Sequence[datetime]) -> str:
    """Name some partitions in a message."""
    first = dates[0].isoformat()
    if len(dates) == 1:
        return first
    return f"{first} and {len(dates) - 1:,} more"
