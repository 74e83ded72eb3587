"""A relay in front of a real HTTP server on 127.0.0.1, which counts requests and adds distance or faults."""

import http.client
import random
import socket
import struct
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

# The relay answers for these itself, so the server never sees the request.
REFUSALS = {
    "429": (429, b'{"detail": "slow down"}', [("Retry-After", "1")]),
    "500": (500, b'{"detail": "oops"}', []),
    "503": (503, b"<html>Service Unavailable</html>", []),
    "html": (200, b"<html>Are you a robot?</html>", [("Content-Type", "text/html")]),
}
# With "stall", "cut" and "drop", the server has done the work and only its answer is lost.
FAULTS = (*REFUSALS, "reset", "stall", "cut", "drop")
HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "keep-alive"}


class Passed(NamedTuple):
    method: str
    path: str
    body: bytes
    fault: str | None


def random_faults(seed, rate, but=None):
    """A `fault_for` that gives this share of requests a fault. Which request meets one ignores their order."""
    attempts = {}
    faults = [fault for fault in FAULTS if fault != but]

    def fault_for(method, path, body):
        request = (method, path, body)
        attempts[request] = attempts.get(request, 0) + 1
        dice = random.Random(f"{seed} {request} {attempts[request]}")
        return dice.choice(faults) if dice.random() < rate else None

    return fault_for


class Relay(ThreadingHTTPServer):
    """Use as a context manager. `latency` and `fault_for(method, path, body)` may change while it runs."""

    request_queue_size = 256

    def __init__(self, upstream_url, *, latency=0.0, fault_for=lambda method, path, body: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream_url).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency = latency
        self.fault_for = fault_for
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(self.server.upstream)
        self.last_used = 0
        time.sleep(self.server.latency)  # opening a connection takes a round trip too
        # If either side goes away, the other sees its connection close.
        with closing(self.upstream), suppress(OSError, http.client.HTTPException):
            super().handle()

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the client was killed, and the server would wait for the rest for ever
            return self.reset()
        fault = self.server.fault_for(self.command, self.path, body)
        self.server.requests.append(Passed(self.command, self.path, body, fault))
        time.sleep(self.server.latency)
        if fault == "reset":
            return self.reset()
        status, answer, headers = REFUSALS.get(fault) or self.ask_upstream(body)
        if fault == "stall":
            self.rfile.read(1)  # until the client gives up
        if fault in ("stall", "drop"):
            return self.reset()
        self.send_response_only(status)
        for name, value in [*headers, ("Content-Length", len(answer))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer[: len(answer) // 2] if fault == "cut" else answer)
        self.close_connection |= fault == "cut"
        return None

    do_GET = do_HEAD = do_POST = do_PATCH = do_PUT = do_DELETE = relay

    def ask_upstream(self, body):
        if time.monotonic() - self.last_used > 1:
            self.upstream.close()  # the server may have dropped an idle connection; this reopens it
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        response = self.upstream.getresponse()
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in HOP_HEADERS]
        answer = response.read()
        if self.command == "HEAD":  # Only its length is sent.
            answer = bytes(int(response.getheader("Content-Length", 0)))
        self.last_used = time.monotonic()
        return response.status, answer, headers

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        socket.close(self.connection.detach())
        self.close_connection = True
