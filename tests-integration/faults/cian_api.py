"""The quickstart's Cian sandbox, with what only tests need: edited days, faults and crashes."""

import contextlib
import socket
import struct
import time
from dataclasses import dataclass
from weakref import WeakSet

from quickstart.cian_sandbox import TOO_MANY_REQUESTS, Answer, CianSandbox, Handler


@dataclass(frozen=True)
class Undelivered(Answer):
    """An answer that never arrives whole. `how` is "cut", "reset" or "stall"."""

    how: str = "reset"


FAULTS = {
    "429": TOO_MANY_REQUESTS,
    "500": Answer.error(500, "Internal error"),
    "html": Answer(200, b"<html><body>Are you a robot?</body></html>", {"Content-Type": "text/html"}),
    "cut": Undelivered(200, Answer.of({"reports": []}).body, how="cut"),
    "reset": Undelivered(how="reset"),
    "stall": Undelivered(how="stall"),
}


@dataclass
class _Fault:
    answer: Answer
    times: float
    where: dict


class _FaultyHandler(Handler):
    def setup(self):
        self.server.sandbox.connections.add(self.request)
        super().setup()

    def send(self, answer):
        if not isinstance(answer, Undelivered):
            super().send(answer)
            return
        self.close_connection = True
        if answer.how == "stall":
            self.rfile.read(1)  # Returns when the client gives up.
        elif answer.how == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            promised = {"Content-Length": str(len(answer.body))}
            super().send(Answer(answer.status, answer.body[: len(answer.body) // 2], promised))


class ScriptedCian(CianSandbox):
    handler = _FaultyHandler

    def __init__(self, **options):
        super().__init__(**options)
        self.connections = WeakSet()
        self._edited = {}
        self._faults = []

    def reports(self, cabinet, day):
        if (cabinet, day) in self._edited:
            return [dict(record) for record in self._edited[cabinet, day]]
        return super().reports(cabinet, day)

    def set_reports(self, cabinet, day, records):
        """Replace a day's records, to re-bill, remove or restore calls, or to empty the day."""
        self._edited[cabinet, day] = list(records)

    def fail(self, fault, *, times=1, **where):
        """Send a fault (a key of `FAULTS`, or any answer) to the next requests with this cabinet, path or key."""
        answer = FAULTS[fault] if isinstance(fault, str) else fault
        self._faults.append(_Fault(answer, times, where))

    def heal(self):
        self._faults.clear()

    def restart(self, downtime=0.0):
        """Go down as a crash would, cutting every open connection, and come back on the same port."""
        self._server.socket.shutdown(socket.SHUT_RDWR)  # Frees the port even if a forked process holds a copy.
        self.__exit__()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        time.sleep(downtime)
        self._server = type(self._server)(self._server.server_address, self)
        self.__enter__()

    def _route(self, cabinet, path, key):
        request = {"cabinet": cabinet, "path": path, "key": key}
        with self._lock:
            for fault in self._faults:
                if fault.times > 0 and fault.where.items() <= request.items():
                    fault.times -= 1
                    return fault.answer
        return super()._route(cabinet, path, key)

    def _day(self, cabinet, day):
        if (cabinet, day) in self._edited:
            return Answer.of({"reports": self._edited[cabinet, day]})
        return super()._day(cabinet, day)
