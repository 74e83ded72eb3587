"""Start, wait for and stop background processes."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")


def free_port(preferred: int = 0) -> int:
    """Return the preferred loopback port if it is free, else any free one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as servers do, or a port just left is "taken"
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(check: Callable[[], T | None], what: str, timeout: float = 180, interval: float = 0.25) -> T:
    """Return the first true result of ``check``."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout:g} s waiting for {what}")
        time.sleep(interval)
    return result


class Service:
    """A background process that writes to a log file."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        with log.open("a") as output:
            # Its own session keeps Ctrl-C away from it, so that it is stopped in order.
            self.process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"a service exited with status {self.process.returncode}; see {self.log}")

    def stop(self) -> None:
        """Kill the process and all its descendants. Nothing here is worth a graceful shutdown's wait."""
        family = []
        if self.process.poll() is None:
            root = psutil.Process(self.process.pid)
            root.suspend()  # or it could start a child that the list misses
            family = root.children(recursive=True)
        # The group outlives a leader that crashed. Tasks leave it, so they are listed as well.
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
