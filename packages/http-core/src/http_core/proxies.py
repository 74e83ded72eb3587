"""The proxy that the environment names for a server.

httpx reads the environment too, but it fails on entries that other clients accept, and knows no address ranges.
"""

from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies

_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_from_environment(base_url: str) -> str | None:
    url = urlsplit(base_url)
    proxies = getproxies()
    proxy = (proxies.get(url.scheme) or proxies.get("all") or "").strip()
    exemptions = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_exempts(entry, url) for entry in exemptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, url: SplitResult) -> bool:
    """Tell whether one entry of ``NO_PROXY`` covers a server. One that makes no sense covers none."""
    host = url.hostname or ""
    entry = entry.removeprefix(f"{url.scheme}://").removesuffix(f":{url.port or _DEFAULT_PORTS[url.scheme]}")
    if entry == "*":
        return True
    name = entry.lstrip("*.").strip("[]")
    try:
        return ip_address(host) in ip_network(name, strict=False)
    except ValueError:
        return host == name or host.endswith(f".{name}")
