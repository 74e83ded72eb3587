"""Access to Cian's Builder API."""

from .cian import CianHook, CianNotFoundError

__all__ = ["CianHook", "CianNotFoundError"]
