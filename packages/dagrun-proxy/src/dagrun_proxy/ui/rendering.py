"""Turn status data into HTML. Every value is escaped, and only web addresses become links."""

from datetime import UTC, datetime, time, timedelta
from typing import Any
from urllib.parse import quote, urlsplit

from airflow.configuration import conf
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dagrun_proxy import __version__
from dagrun_proxy.models import utc
from dagrun_proxy.status.cells import LEGEND
from dagrun_proxy.status.missing import in_words
from dagrun_proxy.ui.plugin import MOUNT

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}
_ROUGH_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "min": timedelta(minutes=1)}


def render(template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    airflow = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
    values |= {"airflow": airflow, "home": airflow + MOUNT, "now": datetime.now(UTC)}
    return HTMLResponse(_templates.get_template(template).render(values), status_code, _HEADERS)


def _exact(moment: datetime) -> str:
    """A sensor matches dates to the microsecond, so nothing but zeros is left out."""
    moment = utc(moment).replace(tzinfo=None)
    return moment.isoformat(" ", "auto" if moment.second or moment.microsecond else "minutes")


def _short_labels(partitions: list[datetime]) -> list[str]:
    """Name partitions by day. Where a day has several, name them by time, save the one at midnight."""
    is_daily = len({partition.date() for partition in partitions}) == len(partitions)
    return [f"{each:%b} {each.day}" if is_daily or each.time() == time.min else f"{each:%H:%M}" for each in partitions]


def _roughly(span: timedelta) -> str:
    for name, unit in _ROUGH_UNITS.items():
        if span >= 2 * unit:
            return f"{span // unit} {name}"
    return f"{max(span.total_seconds(), 0):.0f} s"


def _is_web_address(url: str | None) -> bool:
    return url is not None and url.lower().startswith(("http://", "https://"))


_templates = Environment(
    loader=PackageLoader("dagrun_proxy.ui"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"legend": LEGEND, "version": __version__}
_templates.tests["web_address"] = _is_web_address
_templates.filters |= {
    "exact": _exact,
    "short_labels": _short_labels,
    "roughly": _roughly,
    "in_words": in_words,
    "segment": lambda text: quote(text, safe=""),
}
