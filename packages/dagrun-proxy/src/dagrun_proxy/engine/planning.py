"""From a reading of the source to a plan: fetch what else the pure planner needs, and pass it on."""

from collections.abc import Collection, Container, Iterable, Mapping
from datetime import datetime

from dagrun_proxy.engine.assignment import Assignment
from dagrun_proxy.engine.plan.drafts import Draft, draft
from dagrun_proxy.engine.plan.finishing import refuse_before_start, with_announcement
from dagrun_proxy.engine.plan.steps import Plan, SourceRuns
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.target.proxies import ProxyDags, find_proxies
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.paging import ListingError
from dagrun_proxy.models import Problem, Span

_TARGET_ERRORS = (AirflowApiError, ListingError)

RunsByAlias = Mapping[str, SourceRuns]


def make_plan(
    sides: Sides, assignment: Assignment, observed: RunsByAlias, proxies: ProxyDags, survey: Span | None = None
) -> tuple[Plan, ProxyDags]:
    """Plan for the observed partitions and their gaps. With `survey`, for all that lie in it as well.

    Returns:
        The plan, and `proxies` with those added that the plan would write to.
    """
    try:
        drafts, unlistable = _drafts(sides, assignment, observed, survey)
    except _TARGET_ERRORS as error:
        return Plan([], _blame_target(observed, error)), proxies
    confirmed = _confirm(sides, drafts)

    to_write = {step.alias for step in confirmed.steps if step.action.writes}
    proxies |= check_proxies(sides, sorted(to_write - proxies.usable.keys()), assignment.distrusted)
    finished = _finish(confirmed, assignment, proxies)
    return Plan(finished.steps, unlistable + finished.problems), proxies


def check_proxies(sides: Sides, aliases: Collection[str], distrusted: Container[str]) -> ProxyDags:
    """Find out which of these aliases may be written to."""
    if not aliases:
        return ProxyDags()
    try:
        found = find_proxies(sides.hook, aliases, distrusted)
    except _TARGET_ERRORS as error:
        return ProxyDags(problems=_blame_target(aliases, error))

    usable = {}
    problems = list(found.problems)
    for alias, dag in found.usable.items():
        if refusal := sides.source.refuse_own_source(alias, sides.hook.base_url, dag.last_parsed_time):
            problems += refusal
        else:
            usable[alias] = dag
    return ProxyDags(usable, problems, found.untagged)


def _drafts(
    sides: Sides, assignment: Assignment, observed: RunsByAlias, survey: Span | None
) -> tuple[dict[str, Draft], list[Problem]]:
    """Read the target. Return a draft for each alias whose runs it could list, and a problem for each other."""
    if assignment.repairs_anywhere:
        observed = _with_partitions(observed, sides.target.damaged(observed))
    held = sides.target.read(observed, survey, after_an_edit=assignment.after_an_edit)
    unlistable = sides.target.unlistable()

    withdraw = sides.settings.withdraw and sides.source.can_reread
    drafts = {}
    problems = []
    for alias, runs in observed.items():
        if alias in unlistable:
            problems.append(Problem("target", alias, unlistable[alias]))
            continue
        subscription = sides.settings.by_alias[alias]
        drafts[alias] = draft(
            subscription, runs, held[alias], withdraw=withdraw, synthesise=assignment.synthesises, survey=survey
        )
    return drafts, problems


def _confirm(sides: Sides, drafts: Mapping[str, Draft]) -> Plan:
    """Read the drafts' doubts at the source, and plan on what it shows."""
    doubts = [doubt for each in drafts.values() for doubt in each.doubts]
    reread = sides.source.reread({alias: each.source for alias, each in drafts.items()}, doubts)
    unread = reread.failed_aliases
    steps = []
    problems = list(reread.problems)
    for alias, each in drafts.items():
        plan = each.unconfirmed() if alias in unread else each.confirmed_by(reread.runs[alias])
        steps += plan.steps
        problems += plan.problems
    return Plan(steps, problems)


def _finish(plan: Plan, assignment: Assignment, proxies: ProxyDags) -> Plan:
    """Leave out what the proxy DAGs do not allow, and decide which releases are announced."""
    refused = proxies.refused
    steps = []
    for step in plan.steps:
        if step.alias not in refused:
            announce_from = assignment.announce_from.get(step.alias)
            steps.append(with_announcement(step, assignment.windows[step.alias], announce_from))

    allowed, too_early = refuse_before_start(steps, proxies.start_dates)
    if assignment.skips_before_start:
        return Plan(allowed, plan.problems)
    return Plan(allowed, plan.problems + too_early)


def _with_partitions(observed: RunsByAlias, more: Mapping[str, set[datetime]]) -> RunsByAlias:
    """Add partitions of which no source run has been read."""
    extended = dict(observed)
    for alias, partitions in more.items():
        unread: SourceRuns = {partition: [] for partition in partitions}
        extended[alias] = {**unread, **observed[alias]}
    return extended


def _blame_target(aliases: Iterable[str], error: Exception) -> list[Problem]:
    return [Problem("target", alias, str(error)) for alias in aliases]
