"""The six tables: their names, their creation, and their upgrade to the current format."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._compat import AirflowFailException
from ...api.privacy import safe_text
from ...schema import layout
from .columns import PIECES
from .session import Transaction, sql_file, sqlstate_of

FORMAT = 2
INSUFFICIENT_PRIVILEGE = "42501"
FIELDS = layout(add_account_id=True)
ROLES = ("records", "ledger", "changes", "buildings", "cabinets", "erased")
BY_CABINET = ("records", "ledger", "changes", "buildings", "cabinets")
# These three must agree with one another.
HISTORY = ("records", "ledger", "changes")
# PostgreSQL silently cuts names at 63 bytes, which could make two of our tables one.
MAX_TABLE_BYTES = 63 - len("_buildings")


class Tables:
    """The quoted names of ``table`` or ``schema.table`` and of its companions, by role."""

    def __init__(self, table: str) -> None:
        schema, self.name = _split(table)
        self._prefix = f"{_quoted(schema)}." if schema else ""
        self.as_given = f"{schema}.{self.name}" if schema else self.name
        self.by_role = {role: self.named(role) for role in ROLES}
        self.by_role["records"] = self._prefix + _quoted(self.name)

    def named(self, suffix: str) -> str:
        return self._prefix + _quoted(f"{self.name}_{suffix}")

    def listed(self, roles: Iterable[str]) -> str:
        return ", ".join(self.by_role[role] for role in roles)


def take_turn(db: Transaction, tables: Tables) -> None:
    """Wait for other loads of these tables. A transaction may touch many days, as when it renames a building."""
    db.run("SELECT pg_advisory_xact_lock(hashtext('airflow-provider-cian'), hashtext(%(name)s))", name=tables.name)


def prepare_tables(db: Transaction, tables: Tables) -> None:
    """Create or upgrade the tables, and refuse any that would give wrong sums."""
    take_turn(db, tables)
    # CREATE TABLE IF NOT EXISTS would need the right to create tables on every run.
    missing = [role for role in ROLES if not exists(db, tables.by_role[role])]
    _check_history_is_whole(missing, tables)
    if "records" not in missing:
        _check_columns(db, tables.by_role["records"])
    is_current = "ledger" not in missing and _stored_format(db, tables) == FORMAT
    if missing or not is_current:
        _run_as_owner(db, tables, _upgrade_script(db, tables, missing))


def exists(db: Transaction, table: str) -> bool:
    return bool(db.value("SELECT to_regclass(%(table)s) IS NOT NULL", table=table))


def _stored_format(db: Transaction, tables: Tables) -> int:
    """The format is in the ledger's comment. Format 1 had none."""
    ledger = tables.by_role["ledger"]
    comment = db.value("SELECT obj_description(%(table)s::text::regclass, 'pg_class')", table=ledger)
    found = re.search(r"airflow-provider-cian format (\d+)", comment or "")
    if found is None:
        return 1
    if int(found[1]) > FORMAT:
        raise AirflowFailException(
            f"{ledger} is in format {found[1]}, and this release knows only up to {FORMAT}. "
            "Upgrade airflow-provider-cian on this worker."
        )
    return int(found[1])


def _upgrade_script(db: Transaction, tables: Tables, missing: list[str]) -> str:
    """New tables are created in format 1 and then upgraded, so that they equal old ones that were."""
    parts = [sql_file(f"create_{role}") for role in missing]
    if "records" in missing or not db.value(sql_file("has_replica_identity"), table=tables.by_role["records"]):
        # Without a primary key or this, a table in a publication refuses updates and deletes.
        parts.append("ALTER TABLE {records} REPLICA IDENTITY FULL;\n")
    parts.append(sql_file("upgrade_to_2"))
    return "\n".join(parts)


def _run_as_owner(db: Transaction, tables: Tables, script: str) -> None:
    role = db.value("SELECT quote_ident(current_user)")
    try:
        db.run_script(script)
    except Exception as error:
        if sqlstate_of(error) != INSUFFICIENT_PRIVILEGE:
            raise
        cause = safe_text(error)
        raise AirflowFailException(
            f"This role may not create or upgrade the tables of {tables.by_role['records']} ({cause}). Ask their owner "
            f"to run this SQL.\n\nBEGIN;\n{script.format_map(tables.by_role | PIECES)}"
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables.listed(ROLES)} TO {role};\nCOMMIT;"
        ) from None


def _check_history_is_whole(missing: list[str], tables: Tables) -> None:
    if "ledger" in missing and "changes" in missing:
        return  # A first load, perhaps into a table that the user made.
    for role in HISTORY:
        if role in missing:
            raise AirflowFailException(
                f"{tables.by_role[role]} is missing, so the change log would no longer add up. "
                f"Restore it, or start again with: DROP TABLE IF EXISTS {tables.listed(BY_CABINET)} CASCADE;"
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
