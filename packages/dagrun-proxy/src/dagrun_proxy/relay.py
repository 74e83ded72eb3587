"""One collection: observe the source, plan, and apply the plan to the target."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import sleep

from dagrun_proxy.config import Settings
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.models import ObservationWindow, Problem, RunState, Span
from dagrun_proxy.observe import Observation, Observer, Runs
from dagrun_proxy.origins.airflow import AirflowOrigin
from dagrun_proxy.origins.base import RunOrigin
from dagrun_proxy.origins.registry import origin_class
from dagrun_proxy.paging import ListingError
from dagrun_proxy.plan import Action, ProxyState, Step, counted
from dagrun_proxy.target import Target, start_date_of
from dagrun_proxy.window import READING_LIFE, SETTLING_TIME
from dagrun_proxy.writer import Outcome, Progress, Writer, name_dates

log = logging.getLogger(__name__)

_CONFLICT_WAITS = (0, 0.5, 1, 2, 4, 8)
_MAX_FRUITLESS_READINGS = 3


@dataclass
class Report:
    """What a collection found and did. `steps` holds the last step that was valid for each partition."""

    seen: Observation
    steps: dict[tuple[str, datetime], Step] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)
    observed: int = 0
    unique: int = 0

    def runs_of(self, aliases: Iterable[str]) -> dict[str, Runs]:
        return {alias: self.seen.runs.get(alias, {}) for alias in aliases}

    @property
    def counts(self) -> dict[str, int]:
        steps = self.steps.values()
        actions = Counter(step.action for step in steps)
        kept = (step.run for step in steps if step.action is Action.KEEP)
        gone = (step.proxy for step in steps if step.action is Action.MIRROR)
        return {
            "observed": self.observed,
            "unique": self.unique,
            "created": actions[Action.CREATE] + actions[Action.REPLACE] + actions[Action.SYNTHESISE],
            "already_exists": sum(1 for run in kept if run and run.state == RunState.SUCCESS),
            "synthetic_created": actions[Action.SYNTHESISE],
            "replaced": actions[Action.REPLACE],
            "withdrawn": actions[Action.WITHDRAW] + sum(1 for p in gone if p and p.state is ProxyState.GREEN),
            "mirrored": actions[Action.MIRROR],
            "skipped": len(self.seen.dateless),
        }


class Relay:
    """Relays one collector's subscriptions from an origin to a target."""

    def __init__(self, settings: Settings, origin: RunOrigin, target: Target) -> None:
        self.target = target
        self._subscriptions = {subscription.alias: subscription for subscription in settings.subscriptions}
        self._origin = origin
        self._observer = Observer(settings, origin, target)
        self._writer = Writer(target)
        self._start_dates: dict[str, datetime | None] = {}

    @classmethod
    @contextmanager
    def connect(cls, settings: Settings) -> Iterator["Relay"]:
        origin = origin_class(settings.origin)(conn_id=settings.conn_id)
        try:
            with AirflowApiHook(settings.target_conn_id) as hook:
                yield cls(settings, origin, Target(settings, hook))
        finally:
            if close := getattr(origin, "close", None):
                close()

    def preview(self, windows: Mapping[str, ObservationWindow], survey: Span | None = None) -> Report:
        """Plan a collection without changing anything."""
        report = self._observe(windows)
        steps = self._plan(report, report.runs_of(self._check_proxies(report, windows)), survey)
        report.steps = {step.key: step for step in steps}
        return report

    def collect(self, windows: Mapping[str, ObservationWindow], progress: Progress | None = None) -> Report:
        """Deliver all that can be delivered of each alias's window."""
        self.target.writable_until = datetime.now(UTC) + READING_LIFE
        report = self._observe(windows)
        conflicts = self._deliver(report, self._check_proxies(report, windows), progress)
        # A conflict means that another writer came first, or that a run cannot be deleted while it runs.
        for wait in _CONFLICT_WAITS:
            if conflicts:
                sleep(wait)
                conflicts = self._deliver(report, {each.alias for each in conflicts})
        report.problems = list(dict.fromkeys(report.problems + conflicts))
        return report

    def _deliver(self, report: Report, aliases: Iterable[str], progress: Progress | None = None) -> list[Problem]:
        """Plan and write, and plan what is left again whenever the reading grows old. Return the conflicts."""
        wanted, conflicts, fruitless = report.runs_of(aliases), [], 0
        while fruitless < _MAX_FRUITLESS_READINGS:
            outcome = self._apply(self._plan(report, wanted), report, progress)
            conflicts += outcome.conflicts
            if not outcome.stale:
                return conflicts
            fruitless = 0 if outcome.done else fruitless + 1
            wanted = self._refresh(report, outcome.stale)
        reason = f"reading both sides keeps taking over {READING_LIFE.seconds} s, too long to write safely after it."
        report.problems += [Problem("source", alias, reason) for alias in wanted]
        return conflicts

    def _refresh(self, report: Report, steps: Iterable[Step]) -> dict[str, Runs]:
        """Read what has changed at the source since the last reading. Return the runs that `steps` rest on."""
        last_read = self.target.writable_until - READING_LIFE
        self.target.writable_until = datetime.now(UTC) + READING_LIFE
        report.problems += self._observer.refresh(report.seen, last_read - SETTLING_TIME)
        wanted: dict[str, Runs] = defaultdict(dict)
        for step in steps:
            alias, date = step.subscription.alias, step.gap.observed if step.gap else step.partition
            if runs := report.seen.runs.get(alias, {}).get(date):
                wanted[alias][date] = runs
        return wanted

    def _observe(self, windows: Mapping[str, ObservationWindow]) -> Report:
        seen = self._observer.observe(windows)
        report = Report(seen, problems=list(seen.problems))
        for alias, partitions in seen.runs.items():
            subscription = self._subscriptions[alias]
            counts = [
                sum(run.state == RunState.SUCCESS for run in counted(subscription, runs))
                for runs in partitions.values()
            ]
            report.observed += sum(counts)
            report.unique += sum(map(bool, counts))
        for run in seen.dateless:
            log.warning(
                "%s: skipped source run %r, which has no logical date", run.subscription_alias, run.source_run_id
            )
        return report

    def _check_proxies(self, report: Report, aliases: Mapping[str, object]) -> list[str]:
        """Return the aliases whose proxy DAG may be written to."""
        usable = []
        with _blame_target(report, aliases):
            for alias, proxy in self.target.proxies(aliases).items():
                if isinstance(proxy, str):
                    report.problems.append(Problem("target", alias, proxy))
                elif isinstance(self._origin, AirflowOrigin) and self._origin.is_own_source(
                    self._subscriptions[alias], self.target.hook.base_url, proxy
                ):
                    reason = "this proxy is its own source. Point conn_id at the cluster that runs the real DAG."
                    report.problems.append(Problem("source", alias, reason))
                else:
                    usable.append(alias)
                    self._start_dates[alias] = start_date_of(proxy)
                    if proxy.is_paused:
                        report.paused.append(alias)
                        log.warning("%s: the proxy is paused, so its runs release nobody until it is unpaused", alias)
        return usable

    def _plan(self, report: Report, wanted: Mapping[str, Runs], survey: Span | None = None) -> list[Step]:
        valid = []
        with _blame_target(report, wanted):
            steps, problems = self._observer.plan(wanted, survey)
            report.problems += problems
            early = defaultdict(list)
            for step in steps:
                start_date = self._start_dates[step.subscription.alias]
                if (
                    step.action.writes
                    and step.action is not Action.WITHDRAW
                    and start_date
                    and step.partition < start_date
                ):
                    early[step.subscription.alias, start_date].append(step.partition)
                else:
                    valid.append(step)
            for (alias, start_date), dates in early.items():
                reason = (
                    f"{name_dates(dates)}: before the proxy's start_date, {start_date.isoformat()}, so the run "
                    "would have no task. Move start_date back, or leave it out."
                )
                report.problems.append(Problem("target", alias, reason))
        return valid

    def _apply(self, steps: Sequence[Step], report: Report, progress: Progress | None = None) -> Outcome:
        """Apply and record a plan."""
        outcome = self._writer.apply(steps, progress)
        report.steps = {step.key: step for step in steps if not step.action.writes} | report.steps
        report.steps |= {step.key: step for step in outcome.done}
        report.problems += outcome.problems
        return outcome


@contextmanager
def _blame_target(report: Report, aliases: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except (AirflowApiError, ListingError) as error:
        report.problems += [Problem("target", alias, str(error)) for alias in aliases]
