import json

from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator

operator = CianBuilderReportsOperator(task_id="collect", date="2026-03-01", base_dir="out")
print(json.dumps(operator.execute({"run_id": "run"})))
