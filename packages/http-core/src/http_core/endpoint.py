"""Where a connection points, and how to get there."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlsplit

SCHEMES = ("http", "https")
DEFAULT_TIMEOUT_SECONDS = 60.0
_SETTINGS = {"verify", "verify_ssl", "cert", "proxy", "proxies", "timeout", "trust_env"}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Connection(Protocol):
    """The parts of an Airflow connection that locate a server."""

    @property
    def conn_type(self) -> str | None: ...
    @property
    def host(self) -> str | None: ...
    @property
    def schema(self) -> str | None: ...
    @property
    def port(self) -> int | None: ...
    @property
    def extra(self) -> str | None: ...
    @property
    def extra_dejson(self) -> dict[str, Any]: ...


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
    extras = _extras(conn)
    given = {_plain(key): value for key, value in extras.items() if value not in (None, "")}
    verify = given.get("verify", given.get("verify_ssl", True))
    trust_env = _FLAGS.get(_plain(given.get("trust_env", True)))
    if trust_env is None:
        raise ValueError("the extra 'trust_env' must be true or false")
    verify = _FLAGS.get(_plain(verify), str(verify).strip())
    if verify is True and trust_env:
        verify = os.environ.get("REQUESTS_CA_BUNDLE") or True  # where Airflow's other HTTP hooks look
    cert = given.get("cert", [])
    return Endpoint(
        base_url=base_url,
        verify=verify,
        cert=tuple(str(path).strip() for path in (cert if isinstance(cert, list) else [cert])),
        proxy=_proxy(given.get("proxy", given.get("proxies")), base_url),
        timeout=_timeout(given.get("timeout", DEFAULT_TIMEOUT_SECONDS)),
        trust_env=trust_env,
        other_extras={key: value for key, value in extras.items() if _plain(key) not in _SETTINGS},
    )


def _plain(value: object) -> str:
    return str(value).strip().lower()


def _extras(conn: Connection) -> dict[str, Any]:
    # Airflow reads a broken Extra as an empty one, which would drop its settings without a word.
    try:
        extras = json.loads((conn.extra or "").strip() or "{}")
    except json.JSONDecodeError as error:
        raise ValueError(f"Extra is not valid JSON: {error}") from None
    if not isinstance(extras, dict):
        raise ValueError('Extra must be a JSON object, such as {"timeout": 30}')
    # Reading this property is what makes Airflow mask the secrets inside it.
    return conn.extra_dejson if extras else {}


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
    address = url.netloc.lower().rstrip(":") + (f":{port}" if port and not url.port else "")
    # A connection URI leaves a bare host, and its path in Schema.
    prefix = url.path.strip("/") or ("" if url.scheme or schema.lower() in SCHEMES else schema)
    return f"{scheme}://{address}/{prefix}".rstrip("/")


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
