"""The five tables: their names, and their creation."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._compat import AirflowFailException
from ...schema import layout
from .session import Transaction, sql_file

FIELDS = layout(add_account_id=True)
ROLES = ("records", "ledger", "changes", "buildings", "cabinets")
# These three must agree with one another.
HISTORY = ("records", "ledger", "changes")
# PostgreSQL silently cuts names at 63 bytes, which could make two of our tables one.
MAX_TABLE_BYTES = 63 - len("_buildings")


class Tables:
    """The quoted names of ``table`` or ``schema.table`` and of its companions, by role."""

    def __init__(self, table: str) -> None:
        schema, self.name = _split(table)
        prefix = f"{_quoted(schema)}." if schema else ""
        self.by_role = {role: prefix + _quoted(f"{self.name}_{role}") for role in ROLES}
        self.by_role["records"] = prefix + _quoted(self.name)

    def listed(self, roles: Iterable[str] = ROLES) -> str:
        return ", ".join(self.by_role[role] for role in roles)


def take_turn(db: Transaction) -> None:
    """Wait for other loads. Two at once could both create the tables, or both claim a cabinet."""
    db.run("SELECT pg_advisory_xact_lock(hashtext('airflow-provider-cian'))")


def prepare_tables(db: Transaction, tables: Tables) -> None:
    """Create the tables that are missing, and refuse any that would give wrong sums."""
    take_turn(db)
    # CREATE TABLE IF NOT EXISTS would need the right to create tables on every run.
    missing = [role for role in ROLES if not _exists(db, tables.by_role[role])]
    _check_history_is_whole(missing, tables)
    for role in missing:
        db.run_script(sql_file(f"create_{role}"))
    _check_columns(db, tables.by_role["records"])


def _exists(db: Transaction, table: str) -> bool:
    [(exists,)] = db.run("SELECT to_regclass(%(table)s) IS NOT NULL", table=table)
    return bool(exists)


def _check_history_is_whole(missing: list[str], tables: Tables) -> None:
    if "ledger" in missing and "changes" in missing:
        return  # A first load, perhaps into a table that the user made.
    for role in HISTORY:
        if role in missing:
            raise AirflowFailException(
                f"{tables.by_role[role]} is missing, so the change log would no longer add up. "
                f"Restore it, or start again by dropping {tables.listed()}."
            )


def _check_columns(db: Transaction, table: str) -> None:
    """Another type could round a price, which every later load would log as a re-billing."""
    names = [field.name for field in FIELDS]
    types = [field.kind.postgres for field in FIELDS]
    unfit = db.run(sql_file("unfit_columns"), table=table, names=names, types=types)
    if unfit:
        columns = ", ".join(column for (column,) in unfit)
        raise AirflowFailException(f"{table} exists, and needs these columns: {columns}.")


def _split(table: str) -> tuple[str | None, str]:
    unquoted = [re.sub(r'^"([^"]*)"$', r"\1", part.strip()) for part in table.split(".")]
    parts = re.fullmatch(r"(?:(?P<schema>[^.\0]+)\.)?(?P<name>[^.\0]+)", ".".join(unquoted))
    if parts is None or len(parts["name"].encode()) > MAX_TABLE_BYTES:
        raise AirflowFailException(
            f"table must be 'name' or 'schema.name', with a name of up to {MAX_TABLE_BYTES} bytes, not {table!r}."
        )
    return parts["schema"], parts["name"]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
