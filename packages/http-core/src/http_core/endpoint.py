"""Where a connection points, and how to get there."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import SplitResult, urlsplit

from .extra import HasExtra, read_extra
from .flags import parse_flag

SCHEMES = ("http", "https")
DEFAULT_TIMEOUT_SECONDS = 60.0
_SETTINGS = {"verify", "verify_ssl", "cert", "proxy", "proxies", "timeout", "trust_env"}


class Connection(HasExtra, Protocol):
    """The parts of an Airflow connection that locate a server."""

    @property
    def conn_type(self) -> str | None: ...
    @property
    def host(self) -> str | None: ...
    @property
    def schema(self) -> str | None: ...
    @property
    def port(self) -> int | None: ...


@dataclass(frozen=True)
class Endpoint:
    """A server's address and the settings for reaching it."""

    base_url: str
    verify: bool | str = True
    """Whether to check the server's certificate, or the path of the CA bundle to check it against."""
    cert: tuple[str, ...] = ()
    """The client certificate's file, then its key's if that is separate."""
    proxy: str | None = field(default=None, repr=False)
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    trust_env: bool = True
    other_extras: dict[str, Any] = field(default_factory=dict, repr=False)
    """Extras that mean nothing here. They are never sent unless the caller makes them headers."""


def endpoint_from(conn: Connection, *, default_scheme: str = "http", default_host: str = "") -> Endpoint:
    """Read a connection as people fill it in, or raise a ``ValueError`` that names the field at fault."""
    base_url = _base_url(conn, default_scheme, default_host)
    extras = read_extra(conn)
    given = {_plain(key): value for key, value in extras.items() if value not in (None, "")}
    trust_env = parse_flag(given.get("trust_env", True))
    if trust_env is None:
        raise ValueError("the extra 'trust_env' must be true or false")
    return Endpoint(
        base_url=base_url,
        verify=_verify(given.get("verify", given.get("verify_ssl", True)), trust_env),
        cert=_cert(given.get("cert", [])),
        proxy=_proxy(given.get("proxy", given.get("proxies")), base_url),
        timeout=_timeout(given.get("timeout", DEFAULT_TIMEOUT_SECONDS)),
        trust_env=trust_env,
        other_extras={key: value for key, value in extras.items() if _plain(key) not in _SETTINGS},
    )


def _plain(value: object) -> str:
    return str(value).strip().lower()


def _verify(value: object, trust_env: bool) -> bool | str:
    flag = parse_flag(value)
    if flag is None:
        return str(value).strip()
    if flag and trust_env:
        return os.environ.get("REQUESTS_CA_BUNDLE") or True  # where Airflow's other HTTP hooks look
    return flag


def _cert(value: object) -> tuple[str, ...]:
    paths = value if isinstance(value, list) else [value]
    return tuple(str(path).strip() for path in paths)


def _base_url(conn: Connection, default_scheme: str, default_host: str) -> str:
    host = (conn.host or "").strip() or default_host
    if not host:
        raise ValueError("Host is empty")
    if re.search(r"[@?#\s]", host):
        # The value is not shown: the part before an @ is a password.
        raise ValueError("Host must be an address alone, with no credentials, query or inner spaces")
    schema = (conn.schema or "").strip().strip(":/")
    try:
        url = urlsplit(host if "://" in host else f"//{host}")
        port = url.port or conn.port
    except ValueError:
        raise ValueError("Host is not a valid address: check its port and brackets") from None
    scheme = url.scheme or _implied_scheme(conn, schema, port) or default_scheme
    if scheme not in SCHEMES or not url.hostname:
        raise ValueError("Host must be a server's name, alone or after http:// or https://")
    address = url.netloc.lower().rstrip(":")
    if port and not url.port:
        address += f":{port}"
    return f"{scheme}://{address}/{_path_prefix(url, schema)}".rstrip("/")


def _path_prefix(url: SplitResult, schema: str) -> str:
    if prefix := url.path.strip("/"):
        return prefix
    if url.scheme or schema.lower() in SCHEMES:
        return ""
    return schema  # A connection URI leaves a bare host, and its path in Schema.


def _implied_scheme(conn: Connection, schema: str, port: int | None) -> str | None:
    if schema.lower() in SCHEMES:
        return schema.lower()
    # The URI https://host becomes a connection of type "https" with a bare host.
    return "https" if conn.conn_type == "https" or port == 443 else None


def _proxy(value: object, base_url: str) -> str | None:
    if isinstance(value, dict):
        url = urlsplit(base_url)
        by_target = {_plain(key).rstrip(":/"): proxy for key, proxy in value.items()}
        targets = (f"{url.scheme}://{url.hostname}", url.scheme, "all")
        value = next((by_target[target] for target in targets if target in by_target), None)
    if not value:
        return None
    proxy = str(value).strip()
    return proxy if "://" in proxy else f"http://{proxy}"


def _timeout(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise ValueError(f"the extra 'timeout' must be a positive number of seconds, not {value!r}")
    return seconds
