"""The page's three views: all aliases, one alias, and one sensor."""

from collections import Counter
from datetime import UTC, datetime
from difflib import get_close_matches
from math import ceil

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from dagrun_proxy.models import BEGINNING_OF_TIME, END_OF_TIME, utc
from dagrun_proxy.status.aliases import Alias
from dagrun_proxy.status.overview import LATEST_PARTITIONS, alias_rows, collector_rows
from dagrun_proxy.status.wait import Ask, Wait, explain_wait, first_missing
from dagrun_proxy.ui.rendering import render
from dagrun_proxy.ui.runs import add_latest_runs, add_runs_around, add_runs_at
from dagrun_proxy.ui.sensor import find_ask, find_task
from dagrun_proxy.ui.tables import read_tasks
from dagrun_proxy.ui.viewer import Viewer, ViewerDep

ALIASES_PER_PAGE = 50
PARTITIONS_OF_ONE_ALIAS = 50

app = FastAPI(openapi_url=None)
app.mount("/static", StaticFiles(packages=[("dagrun_proxy.ui", "static")]))


@app.exception_handler(HTTPException)
def refusal(request: Request, error: HTTPException) -> HTMLResponse:
    return render("refusal.html", error.status_code, error=error, path=request.url.path)


@app.get("/")
def overview(viewer: ViewerDep, q: str = "", page: str = "") -> HTMLResponse:
    viewer.require(DagAccessEntity.RUN)
    now = datetime.now(UTC)
    found = {name: alias for name, alias in viewer.aliases.items() if _matches(alias, q)}
    add_latest_runs(viewer.session, found, LATEST_PARTITIONS)
    rows = alias_rows(found.values(), now)
    pages = max(ceil(len(rows) / ALIASES_PER_PAGE), 1)
    number = min(_number(page) or 1, pages)
    return render(
        "overview.html",
        rows=rows[(number - 1) * ALIASES_PER_PAGE : number * ALIASES_PER_PAGE],
        counts=Counter(row.attention for row in rows),
        collectors=collector_rows(viewer.collectors, viewer.aliases, now),
        q=q.strip(),
        page=number,
        pages=pages,
    )


@app.get("/alias/{name}")
def one_alias(viewer: ViewerDep, name: str, date: str = "") -> HTMLResponse:
    alias = viewer.aliases.get(name)
    if alias is None:
        raise HTTPException(404, f"There is no alias {name!r}, or you may not read it.")
    viewer.require(DagAccessEntity.RUN, name if alias.dag else None)
    ask = Ask(name, dates=(_date(date),) if date.strip() else None)
    wait = _explain(viewer, ask, alias)
    add_latest_runs(viewer.session, {name: alias}, PARTITIONS_OF_ONE_ALIAS)
    return render("alias.html", alias=alias, ask=ask, wait=wait, latest=alias.partitions[-PARTITIONS_OF_ONE_ALIAS:])


@app.get("/sensor/{dag_id}/{task_id}/{run_id:path}")
def one_sensor(viewer: ViewerDep, dag_id: str, task_id: str, run_id: str, map_index: str = "") -> HTMLResponse:
    viewer.require(DagAccessEntity.TASK_INSTANCE, dag_id)
    task = find_task(viewer.session, dag_id, run_id, task_id, _number(map_index))
    if task is None:
        raise HTTPException(404, "There is no such task instance.")
    may_read_log = viewer.may_read(DagAccessEntity.TASK_LOGS, dag_id)
    ask = find_ask(viewer.session, task, may_read_log=may_read_log)
    # A collector that delivers to another cluster may have an alias with the name of a real DAG in this one.
    aliases = {name: alias for name, alias in viewer.aliases.items() if alias.dag or name not in viewer.dags}
    if ask is None or ask.dag_id not in aliases:
        similar = get_close_matches(ask.dag_id, aliases) if ask else []
        return render("no_proxy.html", ask=ask, dags=viewer.dags, similar=similar)

    alias = aliases[ask.dag_id]
    viewer.require(DagAccessEntity.RUN, alias.name if alias.dag else None)
    wait = _explain(viewer, ask, alias)
    return render("sensor.html", task=task, ask=ask, alias=alias, wait=wait, may_read_log=may_read_log)


def _explain(viewer: Viewer, ask: Ask, alias: Alias) -> Wait:
    if ask.dates is None:
        add_latest_runs(viewer.session, {alias.name: alias}, LATEST_PARTITIONS)
    else:
        add_runs_at(viewer.session, alias, ask.dates)
    if missing := first_missing(ask, alias):
        add_runs_around(viewer.session, alias, missing)
    tasks = read_tasks(viewer.session, [alias.name] if alias.dag else [])
    return explain_wait(ask, alias, tasks.get(alias.name, {}))


def _matches(alias: Alias, search: str) -> bool:
    collector = alias.collector.notes.dag_id if alias.collector and alias.collector.is_visible else ""
    text = f"{alias.name} {alias.job or ''} {collector}".casefold()
    return all(word in text for word in search.casefold().split())


def _number(text: str) -> int | None:
    """Airflow's UI leaves `{MAP_INDEX}` as it is, or gives -1, for a task that is not mapped."""
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _date(text: str) -> datetime:
    try:
        # The page writes "UTC" after its dates, and Airflow's logs put a comma before the time.
        date = datetime.fromisoformat(" ".join(text.upper().replace("UTC", "").replace(", ", " ").split()))
    except ValueError:
        raise HTTPException(400, f"{text!r} is not a date such as 2026-03-01 or 2026-03-01 06:00.") from None
    date = date.replace(tzinfo=date.tzinfo or UTC)
    if not BEGINNING_OF_TIME < date < END_OF_TIME:
        raise HTTPException(400, f"{text!r} is not between the years 1900 and 3000.")
    return utc(date)
