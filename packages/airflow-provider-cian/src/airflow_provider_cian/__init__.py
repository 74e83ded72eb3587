"""Collect calls and chats, with their prices, from Cian.ru's Builder API."""

from typing import Any

__version__ = "0.7.0"

_NAME = "Cian"

DEFAULT_HOST = "https://public-api.cian.ru"

CONNECTION_FORM: dict[str, Any] = {
    "hidden_fields": ["schema", "port"],
    "relabeling": {"host": "API address", "login": "Cabinet label", "password": "API token"},
    "placeholders": {
        "host": DEFAULT_HOST,
        "login": "Optional. Names the cabinet's folder and rows.",
        "password": "One cabinet's token. For several, list accounts in Extra.",
        "extra": '{"accounts": [{"id": "111", "token": "..."}]}',
    },
}


def get_provider_info() -> dict[str, Any]:
    """Describe this provider. Airflow calls it while loading, so this module never imports Airflow."""
    return {
        "package-name": "airflow-provider-cian",
        "name": _NAME,
        "description": __doc__,
        "versions": [__version__],
        "integrations": [{"integration-name": _NAME, "tags": ["service"]}],
        "operators": [{"integration-name": _NAME, "python-modules": [f"{__name__}.operators.builder_reports"]}],
        "hooks": [{"integration-name": _NAME, "python-modules": [f"{__name__}.hooks.cian"]}],
        "transfers": [
            _transfer_to("ClickHouse", "cian_to_clickhouse"),
            _transfer_to("Microsoft Excel", "cian_to_excel"),
            _transfer_to("PostgreSQL", "cian_to_postgres"),
        ],
        "connection-types": [
            {
                "connection-type": "cian",
                "hook-class-name": "airflow_provider_cian.hooks.cian.CianHook",
                "hook-name": "Cian",
                "ui-field-behaviour": {key.replace("_", "-"): part for key, part in CONNECTION_FORM.items()},
            }
        ],
    }


def _transfer_to(target: str, module: str) -> dict[str, str]:
    return {
        "source-integration-name": _NAME,
        "target-integration-name": target,
        "python-module": f"{__name__}.transfers.{module}",
    }
