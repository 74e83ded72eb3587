"""JSON over HTTP with retries and limits. Each package carries a private copy as ``_http``.

``JsonClient`` is in ``client``, and is not imported here: it loads httpx, which parsing a DAG file does not need.
"""

from .endpoint import Endpoint, endpoint_from
from .errors import HttpError
from .extra import read_extra
from .flags import parse_flag
from .messages import server_message
from .retry import Retry

__all__ = ["Endpoint", "HttpError", "Retry", "endpoint_from", "parse_flag", "read_extra", "server_message"]
