"""List Dagster's runs. The API pages from the newest run backwards, by the id of the last run seen."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from dagrun_proxy.hooks.paging import batches, check_size
from dagrun_proxy.origins.dagster.api import MOST_QUESTIONS, DagsterApi, Question, Variable
from dagrun_proxy.origins.dagster.runs import FIELDS, Run
from dagrun_proxy.origins.server import ServerError

_PAGE = f"""runsOrError(filter: $filter, cursor: $cursor, limit: $limit) {{
    ... on Runs {{ results {{ {FIELDS} }} }}
    ... on Error {{ message }}
}}"""
_CURSOR_RUN = "runOrError(runId: $id) { kind: __typename ... on PythonError { message } }"
_MOST_SEARCHES = MOST_QUESTIONS // 2  # each may ask two questions
_MOST_IDS = 500

RunsFilter = Mapping[str, object]


class _Page(msgspec.Struct):
    results: list[Run]


class _CursorRun(msgspec.Struct):
    kind: str


@dataclass
class _Search:
    """One filter, and the ids of the runs that it has found so far."""

    filter: RunsFilter
    seen: list[str] = field(default_factory=list)
    is_done: bool = False

    def questions(self, limit: int) -> list[Question]:
        cursor = self.seen[-1] if self.seen else None
        variables = {
            "filter": Variable("RunsFilter", self.filter),
            "cursor": Variable("String", cursor),
            "limit": Variable("Int", limit),
        }
        questions = [Question(_PAGE, variables)]
        if cursor:
            questions.append(Question(_CURSOR_RUN, {"id": Variable("ID!", cursor)}))
        return questions


def list_runs(api: DagsterApi, filters: Iterable[RunsFilter], page_size: int) -> list[Run]:
    """Return the runs that match any of `filters`, once each. The filters share their requests."""
    found: dict[str, Run] = {}
    pending = [_Search(each) for each in filters]
    while pending:
        for run in _read_next_pages(api, pending[:_MOST_SEARCHES], page_size):
            found[run.run_id] = run
        check_size(len(found))
        pending = [search for search in pending if not search.is_done]
    return list(found.values())


def runs_with_ids(api: DagsterApi, run_ids: Collection[str], page_size: int) -> list[Run]:
    filters = [{"runIds": ids} for ids in batches(sorted(run_ids), _MOST_IDS)]
    return list_runs(api, filters, page_size)


def _read_next_pages(api: DagsterApi, searches: Sequence[_Search], page_size: int) -> list[Run]:
    limit = max(1, page_size // len(searches))
    answers = iter(api.ask([question for search in searches for question in search.questions(limit)]))
    runs = []
    for search in searches:
        page = api.convert(next(answers), _Page).results
        ids = [run.run_id for run in page]
        cursor_is_gone = bool(search.seen) and api.convert(next(answers), _CursorRun).kind != "Run"
        if not set(ids).isdisjoint(search.seen):
            raise ServerError(api.conn_id, "the server ignores the cursor, so its pages would never end")
        if page:
            # A short page is not the last: the server may have a limit of its own.
            search.seen += ids
        elif cursor_is_gone:
            # After a run that was just deleted, Dagster lists nothing. So go on from the one before it.
            search.seen.pop()
        else:
            search.is_done = True
        runs += page
    return runs
