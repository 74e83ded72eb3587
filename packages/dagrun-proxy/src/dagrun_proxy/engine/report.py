"""What a collection found and did."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from dagrun_proxy.engine.plan.steps import Action, Step
from dagrun_proxy.engine.source import Reading
from dagrun_proxy.engine.target.proxies import ProxyDags
from dagrun_proxy.models import Problem, RunState, Subscription


@dataclass(frozen=True)
class Report:
    """One collection's findings.

    Attributes:
        aliases: The aliases whose window was to be read.
        checked: The aliases whose job and proxy DAG were looked up at the start.
        missing_jobs: Those of them whose job was not found in order.
        steps: One for each partition: the step that was carried out, or the reason why none was needed.
    """

    subscriptions: Mapping[str, Subscription]
    aliases: Collection[str]
    reading: Reading
    proxies: ProxyDags
    checked: set[str]
    missing_jobs: set[str]
    steps: list[Step]
    problems: list[Problem]

    @cached_property
    def failed_aliases(self) -> set[str]:
        return {problem.alias for problem in self.problems}

    @property
    def writes(self) -> int:
        return sum(step.action.writes for step in self.steps)

    @cached_property
    def counts(self) -> dict[str, int]:
        actions = Counter(step.action for step in self.steps)
        successes = self._successes_per_partition()
        return {
            "observed": sum(successes),
            "unique": len(successes),
            "created": actions[Action.CREATE] + actions[Action.REPLACE] + actions[Action.SYNTHESISE],
            "already_exists": sum(map(_was_delivered_before, self.steps)),
            "synthetic_created": actions[Action.SYNTHESISE],
            "replaced": actions[Action.REPLACE],
            "withdrawn": sum(map(_withdraws, self.steps)),
            "mirrored": actions[Action.MIRROR],
            "repaired": actions[Action.REPAIR],
            "skipped": len(self.reading.dateless),
        }

    def _successes_per_partition(self) -> list[int]:
        """Count the successful runs of each partition that has any."""
        counts = []
        for alias, partitions in self.reading.runs.items():
            subscription = self.subscriptions[alias]
            for runs in partitions.values():
                successes = [run for run in runs if run.state == RunState.SUCCESS and subscription.counts(run)]
                if successes:
                    counts.append(len(successes))
        return counts


def _was_delivered_before(step: Step) -> bool:
    return step.action is Action.KEEP and step.run is not None and step.run.state == RunState.SUCCESS


def _withdraws(step: Step) -> bool:
    was_green = step.proxy is not None and step.proxy.state.is_our_release
    return step.action is Action.WITHDRAW or (step.action is Action.MIRROR and was_green)
