"""A collector's two sides, and how a plan is made from them."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.plan.drafts import Draft, draft
from dagrun_proxy.engine.plan.steps import Plan, SourceRuns
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.source import SourceReader
from dagrun_proxy.engine.target.proxies import ProxyDags, find_proxies
from dagrun_proxy.engine.target.reader import TargetReader
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.paging import ListingError
from dagrun_proxy.models import Problem, Span
from dagrun_proxy.origins.base import RunOrigin
from dagrun_proxy.origins.registry import origin_class

_TARGET_ERRORS = (AirflowApiError, ListingError)


class Sides:
    """Open connections to the source and the target. Nothing here changes either."""

    def __init__(self, settings: Settings, origin: RunOrigin, hook: AirflowApiHook) -> None:
        self.settings = settings
        self.hook = hook
        self.source = SourceReader(settings, origin)
        self.target = TargetReader(settings, hook)

    def proxies(self, aliases: Collection[str], distrusted: Container[str]) -> ProxyDags:
        """Find out which of these aliases may be written to."""
        if not aliases:
            return ProxyDags()
        try:
            found = find_proxies(self.hook, aliases, distrusted)
        except _TARGET_ERRORS as error:
            return ProxyDags(problems=_blame_target(aliases, error))

        usable = {}
        problems = list(found.problems)
        for alias, dag in found.usable.items():
            if refusal := self.source.refuse_own_source(alias, self.hook.base_url, dag.last_parsed_time):
                problems += refusal
            else:
                usable[alias] = dag
        return ProxyDags(usable, problems, found.untagged)

    def plan(self, observed: Mapping[str, SourceRuns], assignment: Assignment, survey: Span | None = None) -> Plan:
        """Plan for the observed partitions and their gaps. With `survey`, for all that lie in it as well."""
        try:
            if assignment.repairs_anywhere:
                observed = _with_partitions(observed, self.target.damaged(observed))
            held = self.target.read(observed, survey, after_an_edit=assignment.after_an_edit)
        except _TARGET_ERRORS as error:
            return Plan([], _blame_target(observed, error))

        withdraw = self.settings.withdraw and self.source.can_reread
        drafts = {}
        unlistable = self.target.unlistable()
        problems = []
        for alias, runs in observed.items():
            if alias in unlistable:
                problems.append(Problem("target", alias, unlistable[alias]))
                continue
            subscription = self.settings.by_alias[alias]
            drafts[alias] = draft(
                subscription, runs, held[alias], withdraw=withdraw, synthesise=assignment.synthesises, survey=survey
            )
        plan = self._confirm(drafts)
        return Plan(plan.steps, problems + plan.problems)

    def _confirm(self, drafts: Mapping[str, Draft]) -> Plan:
        """Read the drafts' doubts at the source, and plan on what it shows."""
        doubts = [doubt for each in drafts.values() for doubt in each.doubts]
        reread = self.source.reread({alias: each.source for alias, each in drafts.items()}, doubts)
        unread = reread.failed_aliases
        steps = []
        problems = list(reread.problems)
        for alias, each in drafts.items():
            plan = each.unconfirmed() if alias in unread else each.confirmed_by(reread.runs[alias])
            steps += plan.steps
            problems += plan.problems
        return Plan(steps, problems)


@contextmanager
def connect(settings: Settings) -> Iterator[Sides]:
    with ExitStack() as stack:
        origin = origin_class(settings.origin)(conn_id=settings.conn_id)
        if hasattr(origin, "close"):
            stack.callback(origin.close)
        hook = stack.enter_context(AirflowApiHook(settings.target_conn_id))
        yield Sides(settings, origin, hook)


def _with_partitions(observed: Mapping[str, SourceRuns], more: Mapping[str, set[datetime]]) -> dict[str, SourceRuns]:
    """Add partitions of which no source run has been read."""
    extended = dict(observed)
    for alias, partitions in more.items():
        unread: SourceRuns = {partition: [] for partition in partitions}
        extended[alias] = {**unread, **observed[alias]}
    return extended


def _blame_target(aliases: Iterable[str], error: Exception) -> list[Problem]:
    return [Problem("target", alias, str(error)) for alias in aliases]
