"""A stand-in for Cian's Builder API: a real HTTP server with seeded, made-up data.

In a program::

    with CianSandbox(latency=0.08) as cian:
        os.environ["AIRFLOW_CONN_CIAN_DEFAULT"] = json.dumps(cian.connection())

From a shell: ``python -m quickstart.cian_sandbox --port 8090``. Cabinet ``111`` has the token
``sandbox-token-111``, and ``GET /sandbox/requests`` lists the requests answered so far.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Record = dict[str, Any]

REPORTS = "/v1/get-builder-reports/"
NEWBUILDING = "/v1/get-newbuilding/"
FIRST_BUILDING_ID = 5001

_ADJECTIVES = ("Северный", "Тихий", "Речной", "Солнечный", "Кленовый")
_NOUNS = ("квартал", "берег", "парк")


@dataclass(frozen=True)
class Answer:
    """What the sandbox sends."""

    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Any, status: int = 200) -> Answer:
        return cls(status, json.dumps({"operationId": "sandbox", "result": result}, ensure_ascii=False).encode())

    @classmethod
    def error(cls, status: int, message: str) -> Answer:
        errors = [{"code": "error", "key": None, "message": message}]
        return cls.of({"message": message, "errors": errors}, status)


TOO_MANY_REQUESTS = Answer.error(429, "Too many requests")


@dataclass(frozen=True)
class Request:
    """One answered request. ``key`` is the day or the building's id; ``at`` is its monotonic arrival time."""

    cabinet: str | None
    path: str
    key: str
    status: int
    at: float


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A client may go away at any moment.
            super().handle()

    def do_GET(self) -> None:
        self.send(self.server.sandbox.answer(self.path, self.headers["Authorization"]))

    def send(self, answer: Answer) -> None:
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(answer.body))}
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: ``CianSandbox.requests`` is the log."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, address: Any, sandbox: CianSandbox) -> None:
        super().__init__(address, sandbox.handler)
        self.sandbox = sandbox


class CianSandbox:
    """The server.

    ``latency``, ``rate_limit`` (``None`` lifts it) and ``revision`` may be changed while it runs.
    Each step of ``revision`` re-bills about one record in twenty. ``names`` maps the ids of the buildings that
    still exist to their names.
    """

    handler = Handler

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        cabinets: Sequence[str] = ("111", "222", "333"),
        buildings: int = 15,
        records_per_day: int = 40,
        seed: int = 0,
        latency: float = 0.0,
        rate_limit: int | None = 10,
        revision: int = 0,
    ) -> None:
        self.tokens = {cabinet: f"sandbox-token-{cabinet}" for cabinet in cabinets}
        self.names = {FIRST_BUILDING_ID + n: _building_name(n) for n in range(buildings)}
        self.latency = latency
        self.rate_limit = rate_limit
        self.revision = revision
        self.requests: list[Request] = []
        self._shape = (seed, buildings, records_per_day)
        self._arrivals: dict[str, deque[float]] = defaultdict(deque)
        self._lock = threading.Lock()
        self._server = _Server((host, port), self)
        self.port = self._server.server_port
        self.url = f"http://{host}:{self.port}"

    def __enter__(self) -> CianSandbox:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def connection(self, cabinet: str | None = None) -> dict[str, Any]:
        """An Airflow connection, as ``AIRFLOW_CONN_*`` JSON: for one cabinet, or with every cabinet in Extra."""
        if cabinet:
            return {"conn_type": "http", "host": self.url, "login": cabinet, "password": self.tokens[cabinet]}
        accounts = [{"id": cabinet, "token": token} for cabinet, token in self.tokens.items()]
        return {"conn_type": "http", "host": self.url, "extra": json.dumps({"accounts": accounts})}

    def reports(self, cabinet: str, day: str) -> list[Record]:
        """A copy of the records that a request for this day gets now."""
        return _made_up_day(cabinet, day, self.revision, *self._shape)

    def count(self, **where: object) -> int:
        """How many requests had these values, as in ``count(status=429)``."""
        return sum(all(getattr(request, name) == value for name, value in where.items()) for request in self.requests)

    def answer(self, target: str, authorization: str | None) -> Answer:
        """Answer one GET request, and record it."""
        arrived = time.monotonic()
        url = urlsplit(target)
        if url.path == "/sandbox/requests":
            return Answer(body=json.dumps([asdict(request) for request in self.requests]).encode())
        query = dict(parse_qsl(url.query))
        key = query.get("onDate") or query.get("newbuildingId") or ""
        cabinet = next((name for name, token in self.tokens.items() if authorization == f"Bearer {token}"), None)
        if cabinet is None:
            answer = Answer.error(401, "Authorization failed")
        else:
            with self._lock:
                refusal = self._throttle(cabinet, arrived)
            answer = refusal or self._route(cabinet, url.path, key)
        self.requests.append(Request(cabinet, url.path, key, answer.status, arrived))
        time.sleep(max(0.0, arrived + self.latency - time.monotonic()))
        return answer

    def _throttle(self, cabinet: str, now: float) -> Answer | None:
        if self.rate_limit is None:
            return None
        recent = self._arrivals[cabinet]
        while recent and recent[0] <= now - 1:
            recent.popleft()
        # "Evenly spread": half of a second's allowance within a fifth of a second is a burst.
        burst = sum(at > now - 0.2 for at in recent) >= self.rate_limit / 2
        if burst or len(recent) >= self.rate_limit:
            return TOO_MANY_REQUESTS
        recent.append(now)
        return None

    def _route(self, cabinet: str, path: str, key: str) -> Answer:
        if path == NEWBUILDING:
            if not key.isdecimal() or int(key) not in self.names:
                return Answer.error(400, "Newbuilding not found")
            return Answer.of({"newbuilding": {"id": int(key), "name": self.names[int(key)]}})
        if path != REPORTS:
            return Answer.error(404, "No such method")
        try:
            date.fromisoformat(key)
        except ValueError:
            return Answer.error(400, "onDate must be YYYY-MM-DD")
        return self._day(cabinet, key)

    def _day(self, cabinet: str, day: str) -> Answer:
        return _made_up_answer(cabinet, day, self.revision, *self._shape)


def _building_name(n: int) -> str:
    phase, n = divmod(n, len(_ADJECTIVES) * len(_NOUNS))
    name = f"ЖК «{_ADJECTIVES[n % len(_ADJECTIVES)]} {_NOUNS[n // len(_ADJECTIVES)]}»"
    return f"{name}, очередь {phase + 1}" if phase else name


@lru_cache(maxsize=4)  # A benchmark asks for one huge day several times.
def _made_up_answer(cabinet: str, day: str, *shape: int) -> Answer:
    return Answer.of({"reports": _made_up_day(cabinet, day, *shape)})


def _made_up_day(cabinet: str, day: str, revision: int, seed: int, buildings: int, count: int) -> list[Record]:
    dice = random.Random(f"{seed}/{cabinet}/{day}")
    first_id = dice.randrange(10**8, 10**9)
    # Every building comes up once, so that request counts are exact; after that, some are more popular than others.
    numbers = [n if n < buildings else int(buildings * dice.random() ** 2) for n in range(count)]
    records = [_made_up_record(dice, first_id + n, FIRST_BUILDING_ID + numbers[n], day) for n in range(count)]
    for step in range(revision):
        dice = random.Random(f"{seed}/{cabinet}/{day}/{step}")
        for record in records:
            if dice.random() < 0.05:
                record["billingPrice"] = 0 if record["billingPrice"] else record["tariffPrice"]
    return records


def _made_up_record(dice: random.Random, record_id: int, building: int, day: str) -> Record:
    def phone() -> str:
        return f"+7000{dice.randrange(10**7):07}"  # No Russian number starts with 000.

    if dice.random() < 0.02:
        day = (date.fromisoformat(day) - timedelta(days=1)).isoformat()
    clock = f"{dice.randrange(8, 23):02}:{dice.randrange(60):02}:{dice.randrange(60):02}"
    is_call = dice.random() < 0.85
    tariff, bet = dice.choice((3000, 4500, 6000)), dice.choice((0, 0, 500, 1250.5))
    return {
        "id": record_id if is_call else f"chat-{record_id}",
        "newbuildingId": building,
        "date": f"{day}T{clock}{dice.choice(('', '', '.123', '.98765'))}{dice.choice(('', '+03:00'))}",
        "actionType": "call" if is_call else "chat",
        "searcherPhone": phone(),
        "searcherCtPhone": phone() if is_call else None,
        "builderUserCtPhone": phone() if is_call else None,
        "builderUserPhone": phone(),
        "builderSipUri": "sip:sales@builder.example" if dice.random() < 0.1 else None,
        "callDuration": dice.randrange(5, 600) if is_call else None,
        "tariffPrice": tariff,
        "auctionBet": bet,
        "cashbackSpent": dice.choice((0, 0, 0, 300)),
        "billingPrice": dice.choice((tariff + bet, tariff + bet, tariff + bet, 0, None)),
        "hasClaim": dice.random() < 0.05,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Serve a made-up Cian Builder API.", argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, help="default: a free port")
    parser.add_argument("--cabinets", nargs="+", metavar="ID", help="default: 111 222 333")
    parser.add_argument("--buildings", type=int, help="default: 15")
    parser.add_argument("--records-per-day", type=int, help="default: 40")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--latency", type=float, help="seconds before each answer")
    parser.add_argument("--rate-limit", type=lambda text: int(text) or None, help="requests a second; 0 for no limit")
    parser.add_argument("--revision", type=int, help="how many rounds of re-billing have happened")
    with CianSandbox(**vars(parser.parse_args())) as sandbox, contextlib.suppress(KeyboardInterrupt):
        print(sandbox.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
