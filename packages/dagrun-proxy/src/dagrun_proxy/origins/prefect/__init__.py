"""The `prefect` origin: the flow runs of Prefect 3 deployments or flows, read through the REST API.

It may import `origins.shared`, `origins.server`, `origins.named_dates`, `hooks`, `models` and `errors`.
"""

from dagrun_proxy.origins.prefect.origin import PrefectOrigin

__all__ = ["PrefectOrigin"]
