"""Past a limit, a collection is refused before it fills memory. Below it, the work grows no faster than the job."""

import ctypes
import json
import re
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import pytest
from faults.cian_api import ScriptedCian
from faults.cian_stage import Stage, day, warm_up
from faults.trial import Endless, run_forked

import airflow_provider_cian
from quickstart.cian_sandbox import REPORTS, Answer

MIB = 2**20


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.fixture(scope="module")
def database_url(postgres):
    url = postgres.create_database("cian_limits")
    warm_up(url)
    return url


@pytest.mark.parametrize(
    ("style", "cause", "requests"),
    [("flood", "limit of 256 MiB", 1), ("gzip", "limit of 256 MiB", 1), ("drip", "timed out", 4)],
)
def test_an_endless_answer_is_refused(tmp_path, style, cause, requests):
    stage = Stage("json", tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        extra = {"accounts": [{"id": 1, "token": "made-up"}], "timeout": 0.3 if style == "drip" else 60}
        connection = {"conn_type": "http", "host": f"http://127.0.0.1:{server.server_port}/{style}", "extra": extra}
        ending = run_forked(stage.task(connection, days=1), spare_memory=640 * MIB)
        server.shutdown()
    assert cause in ending.result
    assert (server.requests, stage.stored()) == (requests, {})


@pytest.mark.parametrize("destination", ["json", "postgres", "workbook"])
def test_a_range_of_thousands_of_years_is_refused(tmp_path, destination):
    task = Stage(destination, tmp_path).task({}, days=2_900_000)
    ending = run_forked(task, watch=airflow_provider_cian, spare_memory=32 * MIB)
    assert "The limit is ten years" in ending.result
    assert ending.calls < 100


def day_of(count, cian, *, lean):
    """One answer, from a thousand made-up records repeated."""
    keys = ("id", "date", "newbuildingId", "billingPrice")
    records = [{key: record[key] for key in (keys if lean else record)} for record in cian.reports("0", day(0))]
    thousand = json.dumps(records * (1000 // len(records)))[1:-1].encode()
    return Answer(body=b'{"result": {"reports": [%b]}}' % b",".join([thousand] * (count // 1000)))


def kibibytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def use_up_free_memory():
    """A small job would fit unseen into what earlier tests have freed. Keep the result while measuring."""
    ctypes.CDLL(None).malloc_trim(0)
    ballast, enough = [], kibibytes("VmRSS") + 1024
    while kibibytes("VmRSS") < enough:
        ballast.append([bytes(size) for size in range(400)])  # Python keeps small objects in pools of its own.
    Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
    return ballast


def work_for(stage, cabinets, days, records=None, lean=False):
    with ScriptedCian(cabinets=[str(n) for n in range(cabinets)], buildings=3, rate_limit=None) as cian:
        if records:
            cian.fail(day_of(records, cian, lean=lean), path=REPORTS)

        def task():
            _ballast = use_up_free_memory()
            before, began = kibibytes("VmRSS"), time.process_time()
            result = stage.task(cian.connection(), days)()
            grown = kibibytes("VmHWM") - before
            return result, grown // 1024, round(time.process_time() - began, 1)

        ending = run_forked(task, watch=airflow_provider_cian, timeout=900)
    assert ending.state == "success", ending.result
    result, memory, seconds = ending.result
    if stage.destination != "workbook":
        rows = result["rows"] if isinstance(result, dict) else sum(file["rows"] for file in result)
        assert rows == cabinets * days * (records or 40)
    periods = 2 if stage.destination == "workbook" else 1  # A workbook compares with the previous one.
    assert cian.count() == cabinets * (periods * days + 3)
    return {"calls": ending.calls, "MiB": memory, "CPU seconds": seconds}


@pytest.mark.parametrize(
    ("destination", "usual", "tenfold"),
    [
        ("json", (1, 10), (2, 50)),
        ("postgres", (1, 1, 2000), (1, 1, 20_000)),
        full("json", (3, 365), (30, 365)),
        full("postgres", (3, 36), (3, 360)),
        full("json", (1, 1, 60_000), (1, 1, 600_000)),
        *(full(name, (1, 1, 100_000, True), (1, 1, 1_000_000, True)) for name in ("csv", "parquet", "postgres")),
        full("workbook", (1, 1, 3000), (1, 1, 30_000)),
    ],
    ids=str,
)
def test_ten_times_the_job_is_at_most_ten_times_the_work(tmp_path, database_url, destination, usual, tenfold):
    small, large = (
        work_for(Stage(destination, tmp_path / uuid4().hex, database_url), *job) for job in (usual, tenfold)
    )
    print(f"\n{destination} {usual}: {small}\n{destination} {tenfold}: {large}")
    assert large["calls"] <= 11 * small["calls"]
    assert large["MiB"] <= 11 * max(small["MiB"], 8)  # The allocator takes memory in large steps.


@pytest.mark.full
def test_a_million_full_records_are_above_the_size_limit(tmp_path):
    stage = Stage("json", tmp_path)
    with ScriptedCian(cabinets=["0"]) as cian:
        cian.fail(day_of(1_000_000, cian, lean=False))
        ending = run_forked(stage.task(cian.connection(), days=1), spare_memory=640 * MIB)
    assert "limit of 256 MiB" in ending.result
    assert (cian.count(), stage.stored()) == (1, {})
