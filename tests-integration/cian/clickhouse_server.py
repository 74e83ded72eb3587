"""chdb, which is ClickHouse's engine as a library, behind the part of the HTTP interface that the driver uses."""

import json
import re
import tempfile
import threading
from contextlib import closing, suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

NOT_SETTINGS = {"query", "query_id", "database", "session_id", "wait_end_of_query", "client_protocol_version"}
INSERT = re.compile(rb"(INSERT INTO [^\n]+?) FORMAT (\w+)\n")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = options["query"].encode() + b"\n" + body if "query" in options else body
        try:
            self.server.before_statement(request)
            status, answer = 200, self.server.execute(request, options)
        except ConnectionError:
            return
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            if status == 500:
                self.send_header("X-ClickHouse-Exception-Code", re.search(rb"\d+", answer)[0].decode())
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


class ClickHouse(ThreadingHTTPServer):
    """Requests run side by side, each in a session of its own. A test may replace ``before_statement``."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.database = "default"
        self._folder = str(folder)
        self._keeps_engine_up = chdb.connect(self._folder)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()
        self._keeps_engine_up.close()

    def before_statement(self, request):
        pass

    def connection(self):
        return {"conn_type": "clickhouse", "host": "127.0.0.1", "port": self.server_port, "schema": self.database}

    def query(self, statement):
        """Run a statement as a user would, and return its rows as tuples."""
        answer = self.execute(statement.encode(), {"database": self.database}, "JSONCompactEachRow")
        return [tuple(json.loads(line, parse_float=Decimal)) for line in answer.splitlines()]

    def execute(self, request, options, output_format="TabSeparated"):
        values = {name.removeprefix("param_"): value for name, value in options.items() if name.startswith("param_")}
        settings = [name for name in options if name not in NOT_SETTINGS and not name.startswith("param_")]
        with closing(chdb.connect(self._folder)) as session, tempfile.NamedTemporaryFile(buffering=0) as data:
            session.query(f"USE {options.get('database', 'default')}")
            for name in settings:
                session.query(f"SET {name} = '{options[name]}'")
            if insert := INSERT.match(request):
                data.write(request[insert.end() :])
                request = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], data.name.encode(), insert[2])
            return session.query(request.decode(), output_format, params=values).bytes()
