"""Hosts that share a token but not a pace, and tasks that are killed with phone numbers in hand."""

import json
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.cian_stage import Stage, day
from faults.trial import run_forked

from airflow_provider_cian.destinations.files import drafts
from airflow_provider_cian.destinations.workbook import sheets
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsRangeOperator
from quickstart.cian_sandbox import CianSandbox
from quickstart.processes import wait_until


@pytest.mark.parametrize("hosts", [pytest.param(3, marks=pytest.mark.full), 5])
def test_hosts_that_share_a_token_all_succeed(tmp_path, monkeypatch, hosts):
    def host(number):
        def task():
            tempfile.tempdir = tempfile.mkdtemp(dir=tmp_path)
            options = {"date_from": day(0), "date_to": day(11), "base_dir": tmp_path / str(number)}
            return len(CianBuilderReportsRangeOperator(task_id="t", **options).execute({"run_id": "run"}))

        return run_forked(task)[:2]

    with CianSandbox(buildings=3, latency=0.08) as cian, ThreadPoolExecutor(hosts) as pool:
        monkeypatch.setenv("AIRFLOW_CONN_CIAN_DEFAULT", json.dumps(cian.connection("111")))
        endings = list(pool.map(host, range(hosts)))
    needed, seconds = cian.count(status=200), cian.requests[-1].at - cian.requests[0].at
    print(f"\n{hosts} hosts: {seconds:.1f} s, {needed / 10} s allowed, {cian.count(status=429)} refusals")
    assert endings == [("success", 12)] * hosts
    assert needed == hosts * 15
    assert 0 < cian.count(status=429) < needed


@pytest.mark.parametrize("case", ["a local disk", "a disk without nameless files", "a workbook"])
def test_a_killed_task_leaves_no_records_behind(tmp_path, case):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def task():
        if case == "a workbook":
            sheets.RecordsSheet._write_sheet = die
        else:
            os.fsync = die
        if case == "a disk without nameless files":
            drafts._open_nameless = lambda folder: None
        stage.task(cian.connection(), days=1)()

    def files_with_records():
        return [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size > 1000]

    stage = Stage("workbook" if case == "a workbook" else "json", tmp_path)
    with CianSandbox(cabinets=["111"], rate_limit=None) as cian:
        assert run_forked(task, kill_at=1).state == "killed"
    wait_until(lambda: files_with_records() == [], "the drafts to go", timeout=10, interval=0.02)
