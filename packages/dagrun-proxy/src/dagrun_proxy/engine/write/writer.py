"""Apply a plan to the target over a few pooled connections."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from dagrun_proxy.engine.plan.steps import Action, Step, name_dates
from dagrun_proxy.engine.write.backlog import HOLD_TIME, BacklogMarker
from dagrun_proxy.engine.write.editor import ConflictError, RunEditor, StalePlanError
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.models import Problem

log = logging.getLogger(__name__)

WRITERS = 4
"""More connections than this only queue up in front of an API worker."""
_MAX_UNANSWERED_WRITES = 2 * WRITERS
_CHAINS_IN_A_BATCH = 100
_NO_ANSWER = (None, 502, 503, 504)

Progress = Callable[[int, int], None]
"""Takes the number of finished steps, and the total."""


@dataclass(frozen=True)
class Outcome:
    """What became of a plan's writes.

    Attributes:
        done: The steps that were carried out.
        stale: The steps that were not sent, because the reading of the source had grown too old.
        conflicts: Failures that a new plan may overcome.
        problems: The other failures.
    """

    done: list[Step]
    stale: list[Step]
    conflicts: list[Problem]
    problems: list[Problem]


class _Failure(NamedTuple):
    """An exception without its traceback, which would keep a whole request in memory for each of many steps."""

    kind: type[Exception]
    status: int | None
    message: str


class _Attempt(NamedTuple):
    """What became of steps that are applied in order. `failure` stopped the first one that is `left`."""

    done: Sequence[Step]
    left: Sequence[Step] = ()
    failure: _Failure | None = None


class Writer:
    def __init__(self, editor: RunEditor, marker: BacklogMarker, progress: Progress | None = None) -> None:
        self._editor = editor
        self._marker = marker
        self._progress = progress
        self._unanswered = 0

    def apply(self, steps: Iterable[Step]) -> Outcome:
        """Send the steps that write."""
        chains = _chains(steps)
        total = sum(map(len, chains))
        finished = 0
        attempts = []
        pool = ThreadPoolExecutor(WRITERS)
        try:
            for batch in batches(chains, _CHAINS_IN_A_BATCH):
                tried = list(pool.map(self._apply_in_order, batch))
                done = [step for attempt in tried for step in attempt.done]
                if not self._editor.is_too_late():
                    self._marker.mark(done)
                attempts += tried
                finished += len(done)
                if self._progress:
                    self._progress(finished, total)
        finally:
            pool.shutdown(cancel_futures=True)
        return _outcome_of(attempts)

    def _apply_in_order(self, chain: Sequence[Step]) -> _Attempt:
        for index, step in enumerate(chain):
            try:
                self._apply(step)
            except Exception as error:  # such as an origin's metadata that is not JSON
                failure = _Failure(type(error), getattr(error, "status", None), str(error))
                return _Attempt(chain[:index], chain[index:], failure)
        return _Attempt(chain)

    def _apply(self, step: Step) -> None:
        if self._unanswered >= _MAX_UNANSWERED_WRITES:
            raise AirflowApiError("not tried, because the target has stopped answering")
        hold_until = datetime.now(UTC) + HOLD_TIME if self._marker.will_mark(step) else None
        try:
            self._editor.apply(step, hold_until)
        except AirflowApiError as error:
            if error.status in _NO_ANSWER:
                self._unanswered += 1
            raise
        self._unanswered = 0
        _log_step(step)


def _chains(steps: Iterable[Step]) -> list[list[Step]]:
    """Group the writes into chains, which may be sent side by side.

    A gap is one chain. Filled out of order and cut short, it would leave a later run to pass for its baseline.
    """
    writes = [step for step in steps if step.action.writes]
    # Deletions go first, since each one is a consumer that may start wrongly. Then the oldest partitions.
    writes.sort(key=lambda step: (step.proxy is None, step.partition))
    chains = defaultdict(list)
    for step in writes:
        chains[step.alias, step.gap or step.partition].append(step)
    return list(chains.values())


def _outcome_of(attempts: Iterable[_Attempt]) -> Outcome:
    done: list[Step] = []
    stale: list[Step] = []
    conflicted = []
    failed = []
    for attempt in attempts:
        done += attempt.done
        if attempt.failure is None:
            continue
        if attempt.failure.kind is StalePlanError:
            stale += attempt.left
        elif attempt.failure.kind is ConflictError:
            conflicted.append((attempt.left[0], attempt.failure))
        else:
            failed.append((attempt.left[0], attempt.failure))
    return Outcome(done, stale, _problems_of(conflicted), _problems_of(failed))


def _problems_of(failures: Iterable[tuple[Step, _Failure]]) -> list[Problem]:
    """Give one problem for all of an alias's steps that failed alike."""
    partitions = defaultdict(list)
    first_message: dict[object, str] = {}
    for step, failure in failures:
        group = (step.alias, step.action, failure.kind, failure.status)
        partitions[group].append(step.partition)
        first_message.setdefault(group, failure.message)

    problems = []
    for group, dates in partitions.items():
        alias, action, _, _ = group
        problems.append(Problem("target", alias, f"could not {action} {name_dates(dates)}: {first_message[group]}"))
    return problems


def _log_step(step: Step) -> None:
    if step.action is not Action.CREATE:
        log.warning("%s: %s %s: %s", step.alias, step.action, step.partition.isoformat(), _why(step))


def _why(step: Step) -> str:
    if step.action is Action.SYNTHESISE:
        return "the source has no run for it"
    if step.action is Action.REPAIR:
        return "its task was skipped, so sensors on the task would wait for ever"
    if step.run:
        return f"source run {step.run.source_run_id!r} is {step.run.state}"
    if step.proxy and step.proxy.synthetic:
        return "the source has a run for it after all"
    if step.action is Action.WITHDRAW:
        return "its source run now belongs to another partition, or no longer counts"
    return "the mirrored failure was cleared"
