"""What a DAG file pays for using the package."""

from benchmarks.cian_stage import SIDES, python_of
from benchmarks.harness import Row, against_earlier, benchmark
from benchmarks.startup import import_cost, parse_cost

MODULE = "airflow_provider_cian.operators.builder_reports"
DAG_FILE = """
from datetime import datetime
from airflow import DAG
{imports}

with DAG("cian", start_date=datetime(2026, 1, 1), schedule=None):
    for day in range(1, 31):
        {operator}(task_id=f"day_{{day}}", {arguments})
"""


@benchmark
def cian_startup(scratch):
    """Import the operator, and parse a DAG of 30 of them. Bare Airflow parses as many empty tasks."""
    ours, earlier = (import_cost(python_of(side), MODULE, scratch) for side in SIDES)
    yield against_earlier("Cian: import, over bare Airflow", ours, earlier)

    source = DAG_FILE.format(
        imports=f"import {MODULE} as cian", operator="cian.CianBuilderReportsOperator", arguments='date="2026-03-01"'
    )
    empty = DAG_FILE.format(imports="from airflow.operators import empty", operator="empty.EmptyOperator", arguments="")
    ours, earlier = (parse_cost(python_of(side), source, scratch) for side in SIDES)
    bare = parse_cost(python_of("ours"), empty, scratch)
    assert ours["result"] == earlier["result"] == bare["result"]
    yield against_earlier("Cian: parse a DAG of 30 tasks", ours, earlier)
    yield Row("Cian: parse a DAG of 30 tasks", ours["seconds"], bare["seconds"], "bare Airflow")
