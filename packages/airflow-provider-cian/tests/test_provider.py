import json
import subprocess
import sys
from importlib import import_module, resources

import jsonschema
import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian import get_provider_info
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator
from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator

IMPORT_OPERATORS = """
import json, sys, warnings
import airflow_provider_cian
root_imports_airflow = "airflow" in sys.modules
import airflow
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import airflow_provider_cian._compat
    before = set(sys.modules)
    import airflow_provider_cian.operators.builder_reports
    import airflow_provider_cian.transfers.cian_to_excel
    import airflow_provider_cian.transfers.cian_to_postgres
loaded = sorted({name.partition(".")[0] for name in set(sys.modules) - before})
ours = [str(warning.message) for warning in caught if "airflow_provider_cian" in warning.filename]
print(json.dumps([root_imports_airflow, loaded, ours]))
"""


def test_imports_are_light_and_raise_no_warning():
    output = subprocess.run([sys.executable, "-c", IMPORT_OPERATORS], check=True, capture_output=True).stdout
    root_imports_airflow, loaded, warnings = json.loads(output.splitlines()[-1])
    assert not root_imports_airflow
    assert not {"pyarrow", "xlsxwriter", "psycopg", "psycopg2", "rich", "httpx", "fsspec"} & set(loaded)
    assert warnings == []


@pytest.mark.parametrize(
    ("extra", "module"),
    [
        ("parquet", "pyarrow.parquet"),
        ("s3", "s3fs"),
        ("excel", "xlsxwriter"),
        ("postgres", "airflow.providers.postgres.hooks.postgres"),
    ],
)
def test_a_missing_extra_is_named(cian, run_day, context, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    days = {"date_from": "2026-03-01", "date_to": "2026-03-01"}
    run = {
        "parquet": lambda: run_day(output_format="parquet"),
        "s3": lambda: run_day(base_dir="s3://conn@bucket/cian"),
        "excel": lambda: CianToExcelOperator(task_id="t", path="a.xlsx", **days).execute(context),
        "postgres": lambda: CianToPostgresOperator(task_id="t", table="a", **days).execute(context),
    }
    with pytest.raises(AirflowException, match=rf"airflow-provider-cian\[{extra}\]"):
        run[extra]()
    assert cian.count() == 0


def test_the_provider_info_fits_airflows_schema_and_names_real_modules():
    info = get_provider_info()
    jsonschema.validate(info, json.loads((resources.files("airflow") / "provider_info.schema.json").read_text()))
    modules = [module for entry in info["operators"] + info["hooks"] for module in entry["python-modules"]]
    modules += [transfer["python-module"] for transfer in info["transfers"]]
    offered = {name for module in modules for name in dir(import_module(module))}
    transfers = {f"CianTo{target}Operator" for target in ("ClickHouse", "Excel", "Postgres")}
    assert {"CianHook", "CianBuilderReportsOperator", *transfers} <= offered
