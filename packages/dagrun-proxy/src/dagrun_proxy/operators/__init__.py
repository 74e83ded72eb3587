"""The collector task: it turns Airflow's context into windows to read, and keeps the marks.

It may import anything but `cli` and `dags`.
"""

from dagrun_proxy.operators.proxy import DAGRunProxyOperator

__all__ = ["DAGRunProxyOperator"]
