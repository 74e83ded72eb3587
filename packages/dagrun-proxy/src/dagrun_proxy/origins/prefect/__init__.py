"""The `prefect` origin: the flow runs of Prefect 3 deployments or flows, read through the REST API.

It may import `origins.base`, `origins.server`, `origins.partitions`, `hooks`, `models` and `errors`.
"""

from dagrun_proxy.origins.prefect.origin import PrefectOrigin

__all__ = ["PrefectOrigin"]
