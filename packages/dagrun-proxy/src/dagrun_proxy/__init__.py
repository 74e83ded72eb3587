"""Project other clusters' run history into Airflow 3 as proxy DAG runs."""

from typing import Any

from dagrun_proxy.models import ExternalRunEvent, ObservationWindow, Subscription

__all__ = ["ExternalRunEvent", "ObservationWindow", "Subscription"]
__version__ = "0.5.0"

_NAME = "DAG run proxy"


def get_provider_info() -> dict[str, Any]:
    """Describe this provider. Airflow calls it while loading, so this module never imports Airflow."""
    return {
        "package-name": "dagrun-proxy",
        "name": _NAME,
        "description": __doc__,
        "versions": [__version__],
        "integrations": [{"integration-name": _NAME, "tags": ["software"]}],
        "operators": [{"integration-name": _NAME, "python-modules": ["dagrun_proxy.operators.proxy"]}],
        "hooks": [{"integration-name": _NAME, "python-modules": ["dagrun_proxy.hooks.airflow_api"]}],
        "triggers": [{"integration-name": _NAME, "python-modules": ["dagrun_proxy.triggers.source"]}],
    }
