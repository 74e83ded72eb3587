"""JSON over HTTP with retries and limits. Each package carries a private copy as ``_http``."""

from .client import JsonClient
from .endpoint import Endpoint, endpoint_from
from .errors import HttpError
from .retry import Retry

__all__ = ["Endpoint", "HttpError", "JsonClient", "Retry", "endpoint_from"]
