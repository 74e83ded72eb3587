"""An Airflow connection as a client of Cian's Builder API.

It may import ``accounts``, ``api``, ``schema`` and ``_http``.
"""

from .cian import CianHook, CianNotFoundError

__all__ = ["CianHook", "CianNotFoundError"]
