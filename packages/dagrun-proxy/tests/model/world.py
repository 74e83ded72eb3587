"""Run real collections against in-memory clusters, one request at a time and in a repeatable order."""

import json
import logging
import os
import random
from collections import deque
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx
from greenlet import getcurrent, greenlet
from model.memory import MemoryAirflow

import dagrun_proxy
from dagrun_proxy._http import Retry
from dagrun_proxy.errors import AirflowException

PACKAGE = Path(dagrun_proxy.__file__).parent
CLOCK_READERS = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    for file in PACKAGE.rglob("*.py")
    if "datetime.now(" in file.read_text()
]


def task_context(start=None, end=None, run_type="scheduled", task_id="collect"):
    """What Airflow gives a collector task, which is what makes it keep marks."""
    bounds = {"data_interval_start": start, "data_interval_end": end} if end else {}
    instance = SimpleNamespace(dag_id="relay", task_id=task_id, map_index=-1)
    return {"dag_run": SimpleNamespace(run_type=run_type), "ti": instance, **bounds}


def pause():
    """Let whoever runs this collection, or this writer, decide who goes on."""
    if parent := getcurrent().parent:
        parent.switch()


class Collection:
    """One call of `execute`. To crash it is to never resume it."""

    def __init__(self, operator, context):
        self.result = self.error = None
        self._greenlet = greenlet(lambda: self._execute(operator, context))

    @property
    def is_over(self):
        return self._greenlet.dead

    def advance(self, requests=100_000):
        for _ in range(requests):
            if not self.is_over:
                self._greenlet.switch()
        return self

    def _execute(self, operator, context):
        try:
            self.result = operator.execute(context)
        except (AirflowException, ConnectionError) as error:
            self.error = error


class World(ExitStack):
    """A source, a target, Variables and a clock, behind the connections `source` and `target`.

    Attributes:
        outages: How many of the next requests each of `source`, `target` and `variables` refuses.
        failing_lookups: How many of the next lookups the API server itself reports as a missing Variable.
        lost_answers: How many of the next writes succeed without an answer.
        on_write: Is told of every write that reaches the target, just before it does.
    """

    def __init__(self, source_version="v2", seed=0):
        super().__init__()
        self.now = datetime(2026, 3, 20, tzinfo=UTC)
        self.source = MemoryAirflow(source_version, lambda: self.now)
        self.target = MemoryAirflow("v2", lambda: self.now)
        self.variables = {}
        self.outages = {"source": 0, "target": 0, "variables": 0}
        self.lost_answers = self.failing_lookups = 0
        self.requests = self.writes = self.bytes_read = 0
        self.on_write = lambda request: None
        self._dice = random.Random(seed)

    def __enter__(self):
        world = self

        class Clock(datetime):
            @classmethod
            def now(cls, zone):
                return world.now

            fromisoformat = datetime.fromisoformat

        seams = {
            "httpx.HTTPTransport.handle_request": lambda transport, request: self._handle(request),
            "dagrun_proxy.hooks.airflow_api.Retry": lambda: Retry(sleep=lambda seconds: None),
            "dagrun_proxy.engine.collection.sleep": lambda seconds: None,
            "dagrun_proxy.engine.write.writer.ThreadPoolExecutor": lambda size: _Writers(size, self._dice),
            "dagrun_proxy.engine.variables.Variable": SimpleNamespace(get=self._get_variable, set=self._set_variable),
            "dagrun_proxy.engine.variables._ask_supervisor": self._ask_for_variable,
            **{f"{name}.datetime": Clock for name in CLOCK_READERS},
        }
        for name, replacement in seams.items():
            self.enter_context(mock.patch(name, replacement))
        connections = {
            f"AIRFLOW_CONN_{side.upper()}": json.dumps(
                {"conn_type": "http", "host": f"{side}.invalid", "extra": {"trust_env": False}}
            )
            for side in ("source", "target")
        }
        self.enter_context(mock.patch.dict(os.environ, connections))
        logging.disable(logging.WARNING)
        self.callback(logging.disable, logging.NOTSET)
        return self

    def _is_down(self, name):
        down = self.outages[name] > 0
        self.outages[name] -= down
        return down

    def _handle(self, request):
        side = request.url.host.removesuffix(".invalid")
        is_write = request.method != "GET" and not request.url.path.endswith("/list")
        assert side == "target" or not is_write, "the source is only ever read"
        self.requests += 1
        if self._is_down(side):
            response = httpx.Response(503)
        else:
            if is_write:
                self.writes += 1
                self.on_write(request)
            response = getattr(self, side)(request)
            self.bytes_read += len(response.content)
            if is_write and self.lost_answers:
                self.lost_answers -= 1
                response = httpx.Response(504)
        pause()
        return response

    def _get_variable(self, key, default=None):
        # `Variable.get` reports a lookup that failed as a Variable that is missing.
        try:
            return self._ask_for_variable(key) or default
        except ConnectionError:
            return default

    def _ask_for_variable(self, key):
        pause()
        if self._is_down("variables"):
            raise ConnectionError("the Variable could not be read")
        if self.failing_lookups:
            self.failing_lookups -= 1
            return None
        return self.variables.get(key)

    def _set_variable(self, key, value, description=None):
        if self._is_down("variables"):
            raise ConnectionError("the Variable could not be set")
        self.variables[key] = value
        pause()


class _Writers:
    """A thread pool whose threads take turns by the dice."""

    def __init__(self, size, dice):
        self._size, self._dice = size, dice

    def map(self, function, items):
        waiting, results = deque(enumerate(items)), {}

        def work():
            while waiting:
                number, item = waiting.popleft()
                results[number] = function(item)

        workers = [greenlet(work) for _ in range(min(self._size, len(waiting)))]
        while workers := [worker for worker in workers if not worker.dead]:
            self._dice.choice(workers).switch()
            pause()
        return [results[number] for number in sorted(results)]

    def shutdown(self, **options):
        pass
