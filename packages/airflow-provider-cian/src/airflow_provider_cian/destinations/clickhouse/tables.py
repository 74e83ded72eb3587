"""The view that users query, and the three tables behind it.

A row of ``days`` is one snapshot of one cabinet-day, with an array for each of the record's fields. A row is inserted
whole or not at all, and the view reads only the newest snapshot of each day. So no load needs a lock or a delete.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ... import schema
from ..._compat import AirflowFailException

if TYPE_CHECKING:
    from .session import Session

MARK = "airflow-provider-cian format 1"
ARRAY_FIELDS = [field for field in schema.RECORD if field.name not in ("date", "newbuilding_name")]


def _array_column(field: schema.Field) -> str:
    # A sum of floats would be off by a fraction of a kopeck, and differently each time.
    item_type = "Nullable(Decimal(38, 9))" if field.kind == schema.MONEY else field.kind.clickhouse
    return f"{field.name} Array({item_type})"


def _view_column(field: schema.Field) -> str:
    if field.name == "newbuilding_name":
        return f"if(newbuilding_id IS NULL, NULL, coalesce(name, '{schema.UNKNOWN_NAME}')) AS newbuilding_name"
    return f"{field.name} AS {field.name}"


_DEFINITIONS = {
    "days": f"""
        CREATE TABLE IF NOT EXISTS $days (
            cabinet_key String,
            date Date,
            snapshot_ts DateTime64(6, 'UTC'),
            loaded_at DateTime64(6, 'UTC'),
            phones String,
            {", ".join(map(_array_column, ARRAY_FIELDS))}
        )
        ENGINE = ReplacingMergeTree(snapshot_ts) PARTITION BY toYear(date) ORDER BY (cabinet_key, date)""",
    "cabinets": """
        CREATE TABLE IF NOT EXISTS $cabinets (
            cabinet_key String,
            account_id String,
            conn_id String,
            token_in String,
            token_hash String,
            loaded_at DateTime64(6, 'UTC')
        )
        ENGINE = ReplacingMergeTree ORDER BY cabinet_key""",
    "buildings": """
        CREATE TABLE IF NOT EXISTS $buildings (
            building_id Int64,
            name Nullable(String),
            snapshot_ts DateTime64(6, 'UTC')
        )
        ENGINE = ReplacingMergeTree(snapshot_ts) ORDER BY building_id""",
    "records": f"""
        CREATE VIEW IF NOT EXISTS $records AS (
            SELECT {", ".join(map(_view_column, schema.layout(add_account_id=True)))}
            FROM (SELECT * FROM $days FINAL ARRAY JOIN {", ".join(field.name for field in ARRAY_FIELDS)}) AS records
            ALL INNER JOIN (SELECT cabinet_key, account_id FROM $cabinets FINAL) AS cabinets
                ON records.cabinet_key = cabinets.cabinet_key
            ALL LEFT JOIN (SELECT building_id, name FROM $buildings FINAL) AS buildings
                ON records.newbuilding_id = buildings.building_id
        )""",
}


class Tables:
    """The names of ``table`` or ``database.table`` and of the tables behind it, by role."""

    def __init__(self, table: str) -> None:
        parts = re.fullmatch(r"(?:(?P<database>[\w-]+)\.)?(?P<name>[\w-]+)", re.sub(r'[`"]', "", table).strip())
        if parts is None:
            raise AirflowFailException(
                f"table must be 'name' or 'database.name', made of letters, digits, '_' and '-', not {table!r}."
            )
        self.database = parts["database"] or ""
        self.names = {role: f"{parts['name']}_{role}" for role in _DEFINITIONS} | {"records": parts["name"]}
        prefix = f"`{self.database}`." if self.database else ""
        self.by_role = {role: f"{prefix}`{name}`" for role, name in self.names.items()}


def prepare_tables(db: Session, tables: Tables) -> None:
    """Create what is missing, and refuse to load beside a table that is not ours."""
    rows = db.select(
        "SELECT name, comment FROM system.tables "
        "WHERE database = if({database:String} = '', currentDatabase(), {database:String})",
        database=tables.database,
    )
    comments = {row["name"]: row["comment"] for row in rows}
    for role, name in tables.names.items():
        if name in comments and MARK not in comments[name]:
            raise AirflowFailException(
                f"{tables.by_role[role]} exists, and its comment does not say {MARK!r}, so this release did not "
                "create it. Rename it, or choose another table. If a later release created it, upgrade this worker."
            )
    for role, name in tables.names.items():
        if name not in comments:  # IF NOT EXISTS alone would need the right to create tables on every run.
            db.run(f"{_DEFINITIONS[role]} COMMENT '{MARK}'")
