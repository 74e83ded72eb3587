"""The views and the function that answer finance's questions. They are created beside the tables."""

from __future__ import annotations

import logging

from ...api.privacy import safe_text
from .columns import PIECES
from .session import Session, Transaction, sql_file, sqlstate_of
from .tables import INSUFFICIENT_PRIVILEGE, Tables, take_turn

log = logging.getLogger(__name__)

VIEWS = ("spend", "rebilled", "repeats")
FUNCTION = "as_of"


def create_reports(session: Session, tables: Tables) -> None:
    """Create those that are missing. A load does not need them, so a role that may not is only warned."""
    with session.transaction() as db:
        if not _missing(db, tables):
            return
    script = ""
    try:
        with session.transaction() as db:
            take_turn(db, tables)
            script = _script(db, tables)
            if script:  # Another load may have been first.
                db.using({"script": script}).run_script("{script}")
    except Exception as error:
        if sqlstate_of(error) != INSUFFICIENT_PRIVILEGE:
            raise
        log.warning(
            "This role may not create the reports on %s (%s). Their owner can, with this SQL:\n%s",
            tables.by_role["records"],
            safe_text(error),
            script,
        )


def _missing(db: Transaction, tables: Tables) -> list[str]:
    missing = [view for view in VIEWS if db.value("SELECT to_regclass(%(name)s) IS NULL", name=tables.named(view))]
    if db.value("SELECT to_regprocedure(%(name)s) IS NULL", name=f"{tables.named(FUNCTION)}(timestamptz)"):
        missing.append(FUNCTION)
    return missing


def _script(db: Transaction, tables: Tables) -> str:
    # With their schema, because a function looks its tables up on each caller's search path.
    pieces = PIECES | {role: db.value(sql_file("full_name"), table=name) for role, name in tables.by_role.items()}
    pieces |= {report: tables.named(report) for report in (*VIEWS, FUNCTION)}
    query = sql_file("as_of_query").format_map(pieces)
    pieces["as_of_query"] = db.value("SELECT quote_literal(%(query)s::text)", query=query)
    statements = [sql_file(f"report_{report}").format_map(pieces) for report in _missing(db, tables)]
    return "\n".join(statements)
