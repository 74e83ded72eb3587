"""What differs between installations: where Airflow keeps its classes, and which extras are present."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import airflow

_VERSION = tuple(int(part) for part in airflow.__version__.split(".")[:2])

if TYPE_CHECKING or _VERSION >= (3, 1):
    from airflow.sdk import BaseHook, BaseOperator, Connection
    from airflow.sdk.log import mask_secret
elif _VERSION >= (3, 0):
    from airflow.hooks.base import BaseHook
    from airflow.sdk import BaseOperator, Connection
    from airflow.sdk.execution_time.secrets_masker import mask_secret
else:
    from airflow.hooks.base import BaseHook
    from airflow.models import BaseOperator, Connection
    from airflow.utils.log.secrets_masker import mask_secret

if TYPE_CHECKING or _VERSION >= (3, 2):
    from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException
else:
    from airflow.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

__all__ = [
    "AirflowException",
    "AirflowFailException",
    "AirflowNotFoundException",
    "BaseHook",
    "BaseOperator",
    "Connection",
    "asset_classes",
    "mask_secret",
    "object_storage_path",
    "require_extra",
]


def object_storage_path(url: str) -> Any:
    """Make an ``ObjectStoragePath``. Importing it loads fsspec, which local files do not need."""
    module = "airflow.sdk" if _VERSION >= (3, 0) else "airflow.io.path"
    return import_module(module).ObjectStoragePath(url)


def asset_classes() -> tuple[Any, Any]:
    """The classes of an asset and of its alias. Airflow 2 calls an asset a dataset."""
    if _VERSION >= (3, 0):
        sdk = import_module("airflow.sdk")
        return sdk.Asset, sdk.AssetAlias
    if _VERSION >= (2, 10):
        datasets = import_module("airflow.datasets")
        return datasets.Dataset, datasets.DatasetAlias
    raise ValueError(f"asset needs Airflow 2.10 or later, and this is {airflow.__version__}.")


def require_extra(extra: str, module: str) -> None:
    """Fail before any work is done, naming the extra, if its module is missing."""
    try:
        import_module(module)
    except ImportError as error:
        raise AirflowFailException(
            f"This needs the '{extra}' extra: install airflow-provider-cian[{extra}] wherever it runs ({error})."
        ) from None
