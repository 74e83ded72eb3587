"""Both releases on Airflow 2.11, the newest that the earlier one runs on, against the sandbox."""

import csv
import json
import tempfile
from operator import itemgetter
from pathlib import Path

from benchmarks.harness import python_with, run_job

SIDES = {"ours": "--editable=packages/airflow-provider-cian[excel,parquet]", "earlier": "airflow-provider-cian==0.5.1"}
ONE_DAY = "operators.builder_reports.CianBuilderReportsOperator"
RANGE = "operators.builder_reports.CianBuilderReportsRangeOperator"
PRICES = ("tariff_price", "auction_bet", "cashback_spent", "billing_price")


def python_of(side):
    return python_with("2.11", "apache-airflow-providers-http", SIDES[side])


def run(python, sandbox, scratch, operator, tasks, **connections):
    """Measure tasks in a fresh process with no shared state, and add their requests."""
    connections = {"cian_default": sandbox.connection(), **connections}
    env = {f"AIRFLOW_CONN_{name.upper()}": json.dumps(fields) for name, fields in connections.items()}
    env |= {"AIRFLOW_HOME": str(scratch), "TMPDIR": tempfile.mkdtemp(dir=scratch), "AWS_EC2_METADATA_DISABLED": "true"}
    sandbox.requests.clear()
    measured = run_job(python, "cian_tasks", env, operator=operator, tasks=tasks)
    return measured | {"requests": list(sandbox.requests), "throttled": sandbox.count(status=429)}


def records_in(paths):
    """What both releases must agree on. The earlier one writes 0 for a price that Cian left out."""
    records = []
    for path in paths:
        with Path(path).open(newline="", encoding="utf-8") as file:
            rows = csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file)
            records += [row | {price: float(row[price] or 0) for price in PRICES} for row in rows]
    return records


def paths_of(measured):
    """The files of single-day tasks, or of one range task."""
    results = measured["result"]
    return list(map(itemgetter("path"), results[0] if isinstance(results[0], list) else results))
