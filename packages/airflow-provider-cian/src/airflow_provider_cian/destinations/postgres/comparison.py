"""How Cian's answer for a day differs from what is stored."""

from __future__ import annotations

from ...schema import postgres_columns
from .session import Transaction, sql_file
from .tables import FIELDS

CHANGE_KINDS = ("first_load", "added", "changed", "vanished")

SQL_PIECES = {
    # Longer than a user's table may be, because a temporary table hides a real one of the same name.
    "staged": "pg_temp.airflow_provider_cian_staging_table_for_one_cabinet_day",
    "columns_with_types": postgres_columns(add_account_id=True),
    "columns": ", ".join(field.name for field in FIELDS),
    "compared": ", ".join(field.name for field in FIELDS if field.name != "newbuilding_name"),
}


def stage(db: Transaction, csv: bytes) -> None:
    db.run("CREATE TEMP TABLE {staged} ({columns_with_types}) ON COMMIT DROP")
    db.copy("COPY {staged} FROM STDIN (FORMAT csv, HEADER, ENCODING 'UTF8')", csv)


def log_changes(db: Transaction, day: dict[str, object], *, is_first_load: bool) -> dict[str, int]:
    """Log how the staged day differs from the stored one, and count the differences by kind."""
    new_kind = "first_load" if is_first_load else "added"
    return dict(db.run(sql_file("log_changes"), new_kind=new_kind, **day))
