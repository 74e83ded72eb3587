"""The `airflow` origin: DAG runs, or one task's instances, of an Airflow 2 or 3 cluster.

It may import `origins.shared`, `hooks`, `models` and `errors`.
"""

from dagrun_proxy.origins.airflow.origin import AirflowOrigin

__all__ = ["AirflowOrigin"]
