"""The `sqlalchemy` origin, which reads any table or view, and its preset `awesome_execution`.

It may import `origins.shared`, `models` and `errors`.
"""

from dagrun_proxy.origins.sql.origin import AwesomeExecutionOrigin, SqlOrigin

__all__ = ["AwesomeExecutionOrigin", "SqlOrigin"]
