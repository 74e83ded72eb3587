"""The memory that a long history takes."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from model.memory import MemoryAirflow

from benchmarks.harness import Row, benchmark, cost
from benchmarks.proxy_stage import shared_stage, subscriptions

RUNS = 100_000
LIMIT_MEGABYTES = 150


@contextmanager
def served(airflow):
    """Serve an in-memory Airflow on a loopback port, and give its address."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with lock:
                response = airflow(httpx.Request(self.command, f"http://memory.invalid{self.path}", content=body))
            self.send_response_only(response.status_code)
            self.send_header("Content-Length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_PATCH = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@benchmark
def proxy_history(scratch):
    """100,000 runs of 20 DAGs are read from the real cluster and delivered, and then found to be delivered.

    The target is the tests' in-memory Airflow, in another process. A real one would take 40 minutes to create them.
    """
    stage = shared_stage()
    stage.reset(jobs=20, each=RUNS // 20)
    target = MemoryAirflow()
    for subscription in subscriptions(20):
        target.add_dag(subscription["alias"], {"done": [-1]}, ["dagrun-proxy"])
    with served(target) as url:
        load, repeat = (stage.collect("ours", 20, {"target": url}) for _ in range(2))
    stage.reset(jobs=0, each=0)
    assert load["result"]["created"] == repeat["result"]["already_exists"] == RUNS
    for work, measured in [("loading 100,000 runs", load), ("the same again", repeat)]:
        yield Row(f"Proxy: {work}", measured["megabytes"], LIMIT_MEGABYTES, "the limit", "MB", 1, cost(measured))
