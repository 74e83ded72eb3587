"""Project other clusters' run history into Airflow 3 as proxy DAG runs."""

from typing import Any

from dagrun_proxy.models import ExternalRunEvent, ObservationWindow, Subscription

__all__ = ["ExternalRunEvent", "ObservationWindow", "Subscription"]
__version__ = "0.4.0"


def get_provider_info() -> dict[str, Any]:
    """Describe this provider. Airflow calls it while loading, so this module never imports Airflow."""
    return {
        "package-name": "dagrun-proxy",
        "name": "DAG run proxy",
        "description": __doc__,
        "versions": [__version__],
    }
