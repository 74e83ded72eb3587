"""Separate task processes on one host."""

import subprocess
import sys

from quickstart.cian_sandbox import NEWBUILDING, REPORTS, CianSandbox
from quickstart.processes import wait_until

# Forked after the imports, as an executor's workers are.
SIXTEEN_TASKS = """
import datetime, multiprocessing, sys, types
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator

context = {"run_id": "run", "dag_run": types.SimpleNamespace(start_date=datetime.datetime.now(datetime.timezone.utc))}

def work(number):
    together.wait()
    for day in (number + 1, number + 15):
        CianBuilderReportsOperator(task_id="t", date=f"2026-03-{day:02}", base_dir=sys.argv[1]).execute(context)

fork = multiprocessing.get_context("fork")
together = fork.Barrier(16)
workers = [fork.Process(target=work, args=(number,)) for number in range(16)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
sys.exit(any(worker.exitcode for worker in workers))
"""

ONE_TASK = """
import sys
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
CianBuilderReportsOperator(task_id="t", date="2026-03-01", base_dir=sys.argv[1]).execute({"run_id": "run"})
"""


def test_sixteen_processes_share_one_pace_and_the_names(connect, tmp_path):
    with CianSandbox(latency=0.08) as cian:
        connect("cian_default", cian.connection("111"))
        subprocess.run([sys.executable, "-c", SIXTEEN_TASKS, tmp_path], check=True)
    assert cian.count(status=429) == 0
    assert cian.count(path=REPORTS) == 32
    assert sorted(int(request.key) for request in cian.requests if request.path == NEWBUILDING) == sorted(cian.names)
    assert [len(file.read_bytes().splitlines()) for file in (tmp_path / "111/run").iterdir()] == [40] * 30


def test_a_kill_while_writing_leaves_the_good_file(cian, connect, tmp_path):
    connect("cian_default", cian.connection("111"))
    command = [sys.executable, "-c", ONE_TASK, tmp_path]
    path = tmp_path / "111/run/2026-03-01.json"
    path.parent.mkdir(parents=True)
    path.write_text("an earlier try")
    # The last record's building never gets its name, so the task stalls with most of the day written.
    records = cian.reports("111", "2026-03-01") * 200
    cian.set_reports("111", "2026-03-01", [*records, records[0] | {"newbuildingId": 1}])
    cian.fail("stall", key="1")
    process = subprocess.Popen(command)
    try:
        wait_until(lambda: cian.count(key="1"), "the task to stall", 90)
    finally:
        process.kill()
        process.wait()
    assert path.read_text() == "an earlier try"
    assert list(path.parent.iterdir()) == [path]

    subprocess.run(command, check=True)
    assert list(path.parent.iterdir()) == [path]
    assert len(path.read_bytes().splitlines()) == 1601
