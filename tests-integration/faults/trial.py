"""What both products' fault trials share: a task in its own process, a kill at a seeded point, and the figures."""

import gc
import itertools
import os
import pickle
import resource
import signal
import stat
import sys
import threading
import time
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_FORKING = threading.Lock()  # filelock refuses two forks at once


class Ending(NamedTuple):
    state: str  # "success", "failed" or "killed"
    result: Any = None  # what the task returned, or its exception as text
    calls: int = 0  # function calls in the watched package


def run_forked(task, *, watch=None, kill_at=None, spare_memory=None, timeout=300):
    """Run `task()` in a fork of this process, which spares it the import of Airflow.

    Args:
        task: Takes nothing, and returns something that can be pickled.
        watch: A package whose function calls are counted, in every thread.
        kill_at: Send SIGKILL on entering the call with this number. Draw it below a fault-free run's `calls`.
        spare_memory: How many more bytes of address space the task may take.
        timeout: Seconds after which a task that hangs is an error.
    """
    with _FORKING, warnings.catch_warnings():
        reader, writer = os.pipe()
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        pid = os.fork()
    if not pid:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(timeout)
            _let_go_of_parent(keep=writer)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(tuple(_run(task, watch, kill_at, spare_memory)), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        report = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if kill_at and code == -signal.SIGKILL:
        return Ending("killed", calls=kill_at)
    assert code == 0, f"the task hung for {timeout} s" if code == -signal.SIGALRM else f"its exit code is {code}"
    return Ending(*pickle.loads(report))


def _let_go_of_parent(keep):
    """An inherited socket or pipe would stay open here after its owner closed it."""
    gc.freeze()
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(path.name) for path in Path("/dev/fd").iterdir()} - {0, 1, 2, keep}:
        with suppress(OSError):
            if stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFSOCK, stat.S_IFIFO):
                os.dup2(null, descriptor)


def _run(task, watch, kill_at, spare_memory):
    calls = itertools.count(1)
    if spare_memory:
        cap = psutil.Process().memory_info().vms + spare_memory
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    if watch:
        folder = watch.__path__[0]

        def on_call(frame, event, argument):
            if frame.f_code.co_filename.startswith(folder) and next(calls) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

        threading.settrace(on_call)
        sys.settrace(on_call)
    try:
        state, result = "success", task()
    except Exception as error:
        state, result = "failed", f"{type(error).__name__}: {error}"
    sys.settrace(None)
    return Ending(state, result, next(calls) - 1)


class Endless(BaseHTTPRequestHandler):
    """An answer without an end: a flood, a flood that unpacks to a thousand times its size, or a drip."""

    def do_GET(self):
        style, packer = self.path.split("/")[1], zlib.compressobj(wbits=31)
        self.server.requests += 1
        self.send_response_only(200)
        self.send_header("Content-Encoding", "gzip" if style == "gzip" else "identity")
        self.end_headers()
        with suppress(OSError):
            while True:
                chunk = b" " * (1 if style == "drip" else 2**20)
                self.wfile.write(packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) if style == "gzip" else chunk)
                time.sleep(0.02 if style == "drip" else 0)

    do_POST = do_GET


class Summary:
    """The figures of one product's trials. Safe to share between threads."""

    def __init__(self, product):
        self.product = product
        self.trials = 0
        self.faults = Counter()
        self.endings = Counter()
        self.differences = []
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def record(self, seed, *, faults=(), endings=(), differences=()):
        """Add a trial: each fault's name (`None` is skipped), each attempt's `Ending`, and whatever came out wrong."""
        with self._lock:
            self.trials += 1
            self.faults.update(filter(None, faults))
            self.endings.update(ending.state for ending in endings)
            self.differences += [f"seed {seed}: {difference}" for difference in differences]

    def __str__(self):
        def listed(counts):
            return f"{counts.total():,} (" + ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items())) + ")"

        lines = [
            f"{self.product}: {self.trials} trials in {time.monotonic() - self._began:.0f} s",
            f"faults: {listed(self.faults)}",
            f"task attempts: {listed(self.endings)}",
            f"differences from the right result: {len(self.differences)}",
        ]
        return "\n  ".join(["", *lines, *self.differences[:20]])
