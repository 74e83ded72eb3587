"""Runs example DAGs with ``dag.test()``, one for each line of standard input, with Google's servers replaced.

It is a process of its own, so that it can run on any Airflow version and has a database to itself.
"""

import inspect
import io
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests


class Google:
    """The calls to Cloud Storage and BigQuery that the real clients make for the examples."""

    def __init__(self):
        self.objects, self.jobs, self.partitions = {}, {}, {}

    def answer(self, method, path, body):
        if path.startswith("/upload/storage/"):
            metadata, content = (part.split(b"\r\n\r\n", 1)[1] for part in body.split(b"\r\n--=")[:2])
            self.objects[f"gs://{path.split('/')[5]}/{json.loads(metadata)['name']}"] = content
            return json.loads(metadata)
        if method == "POST" and path.endswith("/jobs"):
            job = json.loads(body) | {"status": {"state": "DONE"}}
            self.jobs[job["jobReference"]["jobId"]] = job
            self.load(job["configuration"]["load"])
            return job
        if method == "GET" and "/jobs/" in path:
            return self.jobs.get(path.rpartition("/")[2])
        if method == "DELETE" and (table := re.search(r"/tables/(.+\$\d{8})$", path)):
            return {} if self.partitions.pop(table[1], None) else None
        raise AssertionError(f"unexpected call to Google: {method} {path}")

    def load(self, job):
        table = job["destinationTable"]["tableId"]
        rows = [json.loads(line) for uri in job["sourceUris"] for line in self.objects[uri].splitlines()]
        assert (job["writeDisposition"], job["sourceFormat"]) == ("WRITE_TRUNCATE", "NEWLINE_DELIMITED_JSON")
        for row in rows:
            assert list(row) == [field["name"] for field in job["schema"]["fields"]]
            assert table.endswith("$" + row[job["timePartitioning"]["field"]].replace("-", ""))
        self.partitions[table] = [row["id"] for row in rows]

    def install(self):
        real_send = requests.adapters.HTTPAdapter.send

        def send(adapter, request, **options):
            url = urlsplit(request.url)
            if not url.hostname.endswith(".googleapis.com"):
                return real_send(adapter, request, **options)
            answer = self.answer(request.method, unquote(url.path), request.body)
            response = requests.Response()
            response.request, response.status_code = request, 404 if answer is None else 200
            response.raw = io.BytesIO(json.dumps(answer or {}).encode())
            return response

        requests.adapters.HTTPAdapter.send = send


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "localhost", None, os.uname().nodename):
        raise PermissionError(f"the examples' tests may not reach {host}")


def run(request):
    os.environ.update(request["env"])
    # Alone in the folder, since dag.test() parses all of it every time.
    folder = Path(os.environ["AIRFLOW_HOME"], "dags")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    from airflow.models import DagBag

    from airflow_provider_cian.api import pace

    pace.INTERVAL_SECONDS = 0  # This sandbox has no rate limit.
    examples = str(Path(request["file"]).parent)
    if examples not in sys.path:  # For the modules that the examples share.
        sys.path.append(examples)

    bag = DagBag(shutil.copy(request["file"], folder))
    assert not bag.import_errors, bag.import_errors
    [dag] = bag.dags.values()
    for task in dag.tasks:
        task.retries = 0  # A failure would wait five minutes for its retry.
    when = "logical_date" if "logical_date" in inspect.signature(dag.test).parameters else "execution_date"
    dag_run = dag.test(run_conf=request["conf"], **request["options"], **{when: datetime.fromisoformat(request["at"])})
    tasks, returned = defaultdict(list), {}
    for ti in dag_run.get_task_instances():
        tasks[ti.task_id].append(ti.state)
        if ti.task_id in request["returned"]:
            returned[ti.task_id] = ti.xcom_pull(task_ids=ti.task_id)
    return {"state": dag_run.state, "tasks": tasks, "returned": returned}


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Airflow logs to standard output.
    sys.addaudithook(stay_on_loopback)
    google = Google()
    google.install()
    for line in sys.stdin:
        request = json.loads(line)
        if request["empty_bigquery"]:
            google.partitions.clear()
        print(json.dumps(run(request) | {"bigquery": google.partitions}), file=answers)
