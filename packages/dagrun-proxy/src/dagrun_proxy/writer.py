"""Apply a plan to the target over a few pooled connections."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.models import Problem
from dagrun_proxy.plan import Action, Step
from dagrun_proxy.target import ConflictError, StalePlanError, Target

log = logging.getLogger(__name__)

WRITERS = 4
"""More connections than this only queue up in front of an API worker."""
_MAX_UNANSWERED_WRITES = 2 * WRITERS

Progress = Callable[[int, int], None]
"""Takes the number of finished steps, and the total."""


@dataclass
class Outcome:
    done: list[Step] = field(default_factory=list)
    stale: list[Step] = field(default_factory=list)
    conflicts: list[Problem] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Writer:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._unanswered = 0

    def apply(self, steps: Sequence[Step], progress: Progress | None = None) -> Outcome:
        """Send the steps that write, oldest first."""
        chains = defaultdict(list)
        # Deletions go first: their reread is freshest now, and each one is a consumer that may start wrongly.
        for step in sorted(steps, key=lambda step: (step.proxy is None, step.partition)):
            if step.action.writes:
                # A gap is filled in order, or a crash would leave a later run to pass for its baseline.
                chains[step.subscription.alias, step.gap or step.partition].append(step)
        failures: dict[tuple[str, Action, object], list[tuple[Step, Exception]]] = defaultdict(list)
        outcome = Outcome()
        finished, total = 0, sum(map(len, chains.values()))
        pool = ThreadPoolExecutor(WRITERS)
        try:
            for chain, (done, error) in zip(chains.values(), pool.map(self._write, chains.values()), strict=True):
                for step in chain[:done]:
                    outcome.done.append(step)
                    _log_step(step)
                if isinstance(error, StalePlanError):
                    outcome.stale += chain[done:]
                elif error:
                    step = chain[done]
                    kind = getattr(error, "status", type(error))
                    failures[step.subscription.alias, step.action, kind].append((step, error))
                finished += len(chain)
                if progress:
                    progress(finished - len(outcome.stale), total)
        finally:
            pool.shutdown(cancel_futures=True)

        for (alias, action, kind), failed in failures.items():
            reason = f"could not {action} {name_dates([step.partition for step, _ in failed])}: {failed[0][1]}"
            (outcome.conflicts if kind is ConflictError else outcome.problems).append(Problem("target", alias, reason))
        return outcome

    def _write(self, chain: Sequence[Step]) -> tuple[int, Exception | None]:
        """Apply steps until one fails. Return how many were applied, and the failure."""
        for done, step in enumerate(chain):
            if self._unanswered >= _MAX_UNANSWERED_WRITES:
                return done, AirflowApiError("not tried, because the target has stopped answering")
            try:
                self._target.apply(step)
                self._unanswered = 0
            except Exception as error:  # such as an origin's metadata that is not JSON
                if isinstance(error, AirflowApiError) and error.status in (None, 502, 503, 504):
                    self._unanswered += 1
                return done, error
        return len(chain), None


def name_dates(dates: Sequence[datetime]) -> str:
    return dates[0].isoformat() + (f" and {len(dates) - 1:,} more" if len(dates) > 1 else "")


def _log_step(step: Step) -> None:
    if step.run and step.action is not Action.CREATE:
        why = f"source run {step.run.source_run_id!r} is {step.run.state}"
        if step.action is Action.SYNTHESISE:
            why = "the source has no run for it"
        log.warning("%s: %s %s: %s", step.subscription.alias, step.action, step.partition.isoformat(), why)
