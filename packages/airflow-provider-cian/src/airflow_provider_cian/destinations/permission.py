"""The ``allow_mass_change`` parameter."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._http import parse_flag
from ..accounts import sanitize_id
from ..collection.destination import Cabinet


@dataclass(frozen=True)
class Permission:
    """The cabinets for which the user accepts whatever Cian answers."""

    for_all: bool = False
    labels: frozenset[str] = frozenset()

    @classmethod
    def read(cls, allow_mass_change: object) -> Permission:
        """Read the parameter, which a template may have turned into text such as ``False`` or ``['111']``."""
        value = allow_mass_change or False
        if isinstance(value, Iterable) and not isinstance(value, str):
            return cls(labels=frozenset(map(sanitize_id, value)))
        text = str(value).strip()
        if parse_flag(text) and not text.isdecimal():  # "1" is a cabinet's id.
            return cls(for_all=True)
        if parse_flag(text) is False:
            return cls()
        names = re.findall(r"""[^\[\](),'"]+""", text)
        return cls(labels=frozenset(map(sanitize_id, names)))

    def covers(self, cabinet: Cabinet) -> bool:
        return self.for_all or sanitize_id(cabinet.name) in self.labels


def how_to_allow(cabinet: Cabinet) -> str:
    return f"run once with allow_mass_change=[{cabinet.name!r}], or True for every cabinet"
