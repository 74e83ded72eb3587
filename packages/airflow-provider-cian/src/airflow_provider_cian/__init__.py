"""Collect calls and chats, with their prices, from Cian.ru's Builder API."""

from typing import Any

__version__ = "0.7.0"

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
        "name": "Cian",
        "description": __doc__,
        "versions": [__version__],
        "connection-types": [
            {
                "connection-type": "cian",
                "hook-class-name": "airflow_provider_cian.hooks.cian.CianHook",
                "hook-name": "Cian",
                "ui-field-behaviour": {key.replace("_", "-"): part for key, part in CONNECTION_FORM.items()},
            }
        ],
    }
