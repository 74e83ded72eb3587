"""One name for each building, in every cabinet and on every day."""

from __future__ import annotations

from collections.abc import Mapping

from ...schema import UNKNOWN_NAME
from .session import Transaction, sql_file


def store_names(db: Transaction, names: Mapping[int, str]) -> None:
    known = dict(db.run("SELECT newbuilding_id, name FROM {buildings} WHERE account_id = %(account_id)s"))
    news = {}
    for building_id, name in names.items():
        if name not in (UNKNOWN_NAME, known.get(building_id)):
            news[building_id] = name
    if news:
        db.run(sql_file("rename_buildings"), ids=list(news), names=list(news.values()))


def stored_name(db: Transaction, building_id: int) -> str | None:
    name: str | None = db.value(sql_file("stored_name"), id=building_id)
    return name
