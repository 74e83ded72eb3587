"""The collector."""

from dagrun_proxy.operators.proxy import DAGRunProxyOperator

__all__ = ["DAGRunProxyOperator"]
