"""A collector's two sides, and how a plan is made from them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from dagrun_proxy.engine.plan.drafts import draft
from dagrun_proxy.engine.plan.planner import refuse_before_start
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
_OWN_SOURCE = "this proxy is its own source. Point conn_id at the cluster that runs the real DAG."


class Sides:
    """Open connections to the source and the target. Nothing here changes either."""

    def __init__(self, settings: Settings, origin: RunOrigin, hook: AirflowApiHook) -> None:
        self.settings = settings
        self.hook = hook
        self.source = SourceReader(settings, origin)
        self.target = TargetReader(settings, hook)

    def proxies(self, aliases: Collection[str]) -> ProxyDags:
        """Find out which of these aliases may be written to."""
        try:
            found = find_proxies(self.hook, aliases)
        except _TARGET_ERRORS as error:
            return ProxyDags(problems=_blame_target(aliases, error))

        usable = {}
        problems = self.source.check(aliases) + found.problems
        for alias, dag in found.usable.items():
            if self.source.is_own_source(alias, self.hook.base_url, dag.last_parsed_time):
                problems.append(Problem("source", alias, _OWN_SOURCE))
            else:
                usable[alias] = dag
        return ProxyDags(usable, problems)

    def plan(self, observed: Mapping[str, SourceRuns], proxies: ProxyDags, survey: Span | None = None) -> Plan:
        """Plan for the observed partitions and their gaps. With `survey`, for all that lie in it as well."""
        try:
            held = self.target.read(observed, survey)
        except _TARGET_ERRORS as error:
            return Plan([], _blame_target(observed, error))

        drafts = {}
        doubts = []
        for alias, runs in observed.items():
            subscription = self.settings.by_alias[alias]
            drafts[alias] = draft(subscription, runs, held[alias], withdraw=self.settings.withdraw, survey=survey)
            doubts += drafts[alias].doubts
        reread = self.source.reread({alias: each.source for alias, each in drafts.items()}, doubts)

        steps = []
        problems = list(reread.problems)
        unread = reread.failed_aliases
        for alias, each in drafts.items():
            plan = each.unconfirmed() if alias in unread else each.confirmed_by(reread.runs[alias])
            steps += plan.steps
            problems += plan.problems
        allowed = refuse_before_start(steps, proxies.start_dates)
        return Plan(allowed.steps, problems + allowed.problems)


@contextmanager
def connect(settings: Settings) -> Iterator[Sides]:
    with ExitStack() as stack:
        origin = origin_class(settings.origin)(conn_id=settings.conn_id)
        if hasattr(origin, "close"):
            stack.callback(origin.close)
        hook = stack.enter_context(AirflowApiHook(settings.target_conn_id))
        yield Sides(settings, origin, hook)


def _blame_target(aliases: Iterable[str], error: Exception) -> list[Problem]:
    return [Problem("target", alias, str(error)) for alias in aliases]
