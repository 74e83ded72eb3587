"""The part of Airflow's REST API that the proxy and its operators use, in memory. A contract test keeps it true."""

import json
import random
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx
import msgspec

FINISHED = ("success", "failed", "skipped", "upstream_failed")
CLAMP = 100
RUN = r"/dags/([^/]+)/dagRuns/([^/]+)"


class Refusal(Exception):
    """Takes the status."""


@dataclass(eq=False)
class Task:
    run: "Run"
    task_id: str
    map_index: int
    updated_at: datetime
    state: str | None = None
    end_date: datetime | None = None

    def __getattr__(self, name):
        return getattr(self.run, name)


@dataclass(eq=False)
class Run:
    id: int
    dag_id: str
    dag_run_id: str
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    run_after: datetime
    updated_at: datetime
    conf: dict
    run_type: str = "manual"
    state: str = "queued"
    end_date: datetime | None = None
    tasks: list[Task] = field(default_factory=list, repr=False)


class MemoryAirflow:
    """An httpx handler. Where Airflow promises no order, the rows are shuffled."""

    def __init__(self, version="v2", now=lambda: datetime.now(UTC)):
        self.version, self.now = version, now
        self.dags = {}
        self.warnings = []  # rows with `dag_id` and `warning_type`
        self.triggerer = "healthy"
        self.runs = defaultdict(dict)  # by DAG id and run id
        self._dates = set()
        self._dice = random.Random(0)
        self._last_id = 0
        self._routes = [
            ("GET", "/version", lambda query: {"version": "2.11" if version == "v1" else "3.4"}),
            ("GET", "/monitor/health", self._health),
            ("GET", "/dagWarnings", self._list_warnings),
            ("GET", "/dags", self._list_dags),
            ("GET", "/dags/([^/]+)", lambda query, dag_id: self._dag_json(dag_id)),
            ("GET", "/dags/([^/]+)/details", lambda query, dag_id: self._dag_json(dag_id)),
            ("GET", "/dags/([^/]+)/tasks", self._list_tasks),
            ("GET", "/dags/~/dagRuns", lambda query: self._list(query, of_tasks=False, batch=False)),
            ("POST", "/dags/~/dagRuns/list", lambda body: self._list(body, of_tasks=False, batch=True)),
            ("GET", "/dags/~/dagRuns/~/taskInstances", lambda query: self._list(query, of_tasks=True, batch=False)),
            ("POST", "/dags/~/dagRuns/~/taskInstances/list", lambda body: self._list(body, of_tasks=True, batch=True)),
            ("POST", "/dags/([^/]+)/dagRuns", self._post_run),
            ("DELETE", RUN, self._delete_run),
            ("PATCH", RUN, lambda body, *key: self.mark(self._run(*key), body["state"]) or {}),
            ("POST", f"{RUN}/clear", lambda body, *key: self.clear(self._run(*key)) or {}),
            ("GET", f"{RUN}/taskInstances", lambda query, *key: self._page(self._run(*key).tasks, of_tasks=True)),
            ("PATCH", f"{RUN}/taskInstances/([^/]+)", self._patch_task),
        ]

    def __call__(self, request):
        path = request.url.path.removeprefix(f"/api/{self.version}")
        given = json.loads(request.content) if request.content else request.url.params
        try:
            for method, pattern, handler in self._routes:
                if method == request.method and (match := re.fullmatch(pattern, path)):
                    answer = handler(given, *match.groups())
                    if answer is None:
                        return httpx.Response(204)
                    return httpx.Response(200, content=msgspec.json.encode(answer))
            raise Refusal(404)
        except Refusal as refusal:
            return httpx.Response(refusal.args[0], json={"detail": "refused"})

    def add_dag(self, dag_id, tasks, tags=()):
        """`tasks` gives each task's map indexes, which is `[-1]` unless it is mapped."""
        self.dags[dag_id] = tasks, tags

    def create(self, dag_id, run_id, date, interval=(None, None), *, run_after=None, conf=None):
        tasks, _ = self._dag(dag_id)
        if run_id in self.runs[dag_id] or (date and (dag_id, date) in self._dates):
            raise Refusal(409)
        self._last_id += 1
        now = self.now()
        run = Run(self._last_id, dag_id, run_id, date, *interval, run_after or now, now, conf or {})
        run.tasks = [Task(run, task_id, index, now) for task_id, indexes in tasks.items() for index in indexes]
        self.runs[dag_id][run_id] = run
        self._dates.add((dag_id, date))
        return run

    def remove(self, run):
        del self.runs[run.dag_id][run.dag_run_id]
        self._dates.discard((run.dag_id, run.logical_date))

    def set_state(self, row, state):
        """Change a run or a task. One that had finished before keeps its end date."""
        if row.state != state:
            row.end_date = (row.end_date or self.now()) if state in FINISHED else None
            row.state, row.updated_at = state, self.now()

    def mark(self, run, state):
        for task in run.tasks:
            if task.state not in FINISHED:
                self.set_state(task, state if task.state == "running" else "skipped")
        self.set_state(run, state)

    def clear(self, run):
        for task in run.tasks:
            self.set_state(task, None)
        if run.state in FINISHED:
            self.set_state(run, "queued")

    def _dag(self, dag_id):
        if dag_id not in self.dags:
            raise Refusal(404)
        return self.dags[dag_id]

    def _run(self, dag_id, run_id):
        if run_id not in self.runs[dag_id]:
            raise Refusal(404)
        return self.runs[dag_id][run_id]

    def _dag_json(self, dag_id):
        return {"dag_id": dag_id, "is_paused": False, "tags": [{"name": tag} for tag in self._dag(dag_id)[1]]}

    def _list_dags(self, query):
        found = sorted(name for name, (_, tags) in self.dags.items() if query.get("tags") in (None, *tags))
        page = found[int(query.get("offset", 0)) :][: min(int(query["limit"]), CLAMP)]
        return {"dags": [self._dag_json(dag_id) for dag_id in page], "total_entries": len(found)}

    def _health(self, query):
        statuses = {"metadatabase": "healthy", "scheduler": "healthy", "triggerer": self.triggerer}
        return {part: {"status": status} for part, status in statuses.items()}

    def _list_warnings(self, query):
        found = self.warnings
        for key in {"dag_id", "warning_type"} & set(query):
            found = [row for row in found if row[key] == query[key]]
        page = found[int(query.get("offset", 0)) :][: min(int(query.get("limit", 50)), CLAMP)]
        return {"dag_warnings": page, "total_entries": len(found)}

    def _list_tasks(self, query, dag_id):
        return {"tasks": [{"task_id": task_id} for task_id in self._dag(dag_id)[0]]}

    def _post_run(self, body, dag_id):
        date, start, end, run_after = (
            body.get(key) and datetime.fromisoformat(body[key])
            for key in ("logical_date", "data_interval_start", "data_interval_end", "run_after")
        )
        run = self.create(dag_id, body["dag_run_id"], date, (start, end), run_after=run_after, conf=body.get("conf"))
        return self._run_json(run)

    def _delete_run(self, query, *key):
        if self._run(*key).state == "running" and self.version == "v2":
            raise Refusal(409)
        self.remove(self._run(*key))

    def _patch_task(self, body, dag_id, run_id, task_id):
        tasks = [task for task in self._run(dag_id, run_id).tasks if task.task_id == task_id]
        for task in tasks:
            self.set_state(task, body["new_state"])
        return self._page(tasks, of_tasks=True)

    def _list(self, given, *, of_tasks, batch):
        dag_ids = (batch and given.get("dag_ids")) or list(self.runs)
        rows = [run for dag_id in dag_ids for run in self.runs[dag_id].values()]
        if of_tasks:
            task_ids = set(given.get("task_ids") or ())
            rows = [task for run in rows for task in run.tasks if not task_ids or task.task_id in task_ids]
        if states := given.get("state" if of_tasks else "states") if batch else given.get_list("state"):
            rows = [row for row in rows if row.state in states or (row.state or "none") in states]
        for key in given:
            if key.endswith(("_gte", "_lte")):
                rows = self._within(rows, key, datetime.fromisoformat(given[key]), batch)
        order = given.get("order_by")
        if self.version == "v1" or not order:
            self._dice.shuffle(rows)
        if order:
            column = order.replace("execution_date", "logical_date")
            rows.sort(key=lambda row: (getattr(row, column) is None, getattr(row, column) or 0))
        limit = int(given["page_limit" if batch else "limit"])
        if not batch and not (of_tasks and self.version == "v1"):
            limit = min(limit, CLAMP)
        offset = int(given.get("page_offset" if batch else "offset", 0))
        return self._page(rows[offset : offset + limit], of_tasks=of_tasks) | {"total_entries": len(rows)}

    def _within(self, rows, key, bound, batch):
        column = key[:-4].replace("execution_date", "logical_date")
        if column == "updated_at" and batch:
            if self.version == "v2":
                raise Refusal(422)
            return rows
        holds = bound.__le__ if key.endswith("_gte") else bound.__ge__
        # Airflow 3's GET takes a missing end date for the present moment.
        missing = self.now() if column == "end_date" and self.version == "v2" and not batch else None
        return [row for row in rows if (value := getattr(row, column) or missing) and holds(value)]

    def _page(self, rows, *, of_tasks):
        key, to_json = ("task_instances", self._task_json) if of_tasks else ("dag_runs", self._run_json)
        return {key: [to_json(row) for row in rows], "total_entries": len(rows)}

    def _run_json(self, run):
        hidden = ["id", "updated_at", "tasks"]
        if self.version == "v1":
            hidden.append("run_after")
        return {name: value for name, value in vars(run).items() if name not in hidden}

    def _task_json(self, task):
        names = ("dag_id", "dag_run_id", "task_id", "map_index", "state", "end_date")
        dates = {"logical_date": task.logical_date, "run_after": task.run_after}
        if self.version == "v1":
            dates = {"execution_date": task.logical_date}
        return dates | {name: getattr(task, name) for name in names}
