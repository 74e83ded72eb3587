"""The `dagster` origin: whole runs of Dagster jobs, by partition key, read through the GraphQL API.

It may import `origins.shared`, `origins.server`, `origins.named_dates`, `hooks`, `models` and `errors`.
"""

from dagrun_proxy.origins.dagster.origin import DagsterOrigin

__all__ = ["DagsterOrigin"]
