"""Cabinet-days in PostgreSQL: the records, a ledger of snapshots, and a log of what changed."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from ._compat import AirflowFailException
from .collect import DayReport, DestinationClosedError, Receipt
from .formats import write_csv
from .privacy import without_phones
from .schema import UNKNOWN_NAME, layout, postgres_columns

CHANGE_KINDS = ("first_load", "added", "changed", "vanished")
# PostgreSQL silently cuts names at 63 bytes, which could make two of our tables one.
MAX_TABLE_BYTES = 63 - len("_buildings")
# Longer than that, because a temporary table hides a real one of the same name.
_STAGED = "pg_temp.airflow_provider_cian_staging_table_for_one_cabinet_day"

_HISTORY = ("records", "ledger", "changes")
_FIELDS = layout(add_account_id=True)
_COLUMNS = ", ".join(field.name for field in _FIELDS)
_COMPARED = ", ".join(field.name for field in _FIELDS if field.name != "newbuilding_name")
_THIS_DAY = "account_id = %(account_id)s AND date = %(date)s::date"

_TABLES = {
    "records": (
        f"CREATE TABLE {{records}} ({postgres_columns(add_account_id=True)})",
        "CREATE INDEX ON {records} (account_id, date)",
    ),
    "ledger": (
        """CREATE TABLE {ledger} (
            account_id text, date date, snapshot_ts timestamptz, row_count bigint NOT NULL DEFAULT 0,
            PRIMARY KEY (account_id, date))""",
    ),
    "changes": (
        """CREATE TABLE {changes} (
            change_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, snapshot_ts timestamptz NOT NULL,
            kind text NOT NULL, account_id text NOT NULL, date date NOT NULL, id text NOT NULL,
            newbuilding_id bigint, datetime timestamptz, old_price numeric, new_price numeric)""",
        "CREATE INDEX ON {changes} (snapshot_ts)",
    ),
    "buildings": (
        """CREATE TABLE {buildings} (
            account_id text, newbuilding_id bigint, name text NOT NULL, PRIMARY KEY (account_id, newbuilding_id))""",
    ),
    "cabinets": (
        """CREATE TABLE {cabinets} (
            account_id text PRIMARY KEY, conn_id text NOT NULL, token_in text NOT NULL, token_hash text NOT NULL)""",
    ),
}

# Two first loads at once would otherwise both create the tables, or both claim a cabinet.
_ONE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtext('airflow-provider-cian'))"

# A cabinet is known by its token, or, once that is replaced, by where the token is kept.
_CLASHES = """
SELECT account_id, conn_id, token_in FROM {cabinets}, LATERAL (
    SELECT token_hash = %(token_hash)s OR (conn_id, token_in) = (%(conn_id)s, %(token_in)s)
        AND (token_in = 'Password' OR account_id = %(account_id)s) AS same_cabinet) AS known
WHERE same_cabinet <> (account_id = %(account_id)s)
"""

_CLAIM = """
INSERT INTO {cabinets} (account_id, conn_id, token_in, token_hash)
VALUES (%(account_id)s, %(conn_id)s, %(token_in)s, %(token_hash)s)
ON CONFLICT (account_id)
DO UPDATE SET conn_id = excluded.conn_id, token_in = excluded.token_in, token_hash = excluded.token_hash
"""

# The update changes nothing. It takes the row's lock, and returns what the last holder committed.
_LOCK_DAY = """
INSERT INTO {ledger} AS ledger (account_id, date) VALUES (%(account_id)s, %(date)s::date)
ON CONFLICT (account_id, date) DO UPDATE SET row_count = ledger.row_count
RETURNING snapshot_ts, row_count
"""

_COUNT_STORED = f"SELECT count(*) FROM {{records}} WHERE {_THIS_DAY}"
_STILL_LOADED = f"""
SELECT 1 FROM {{ledger}} WHERE {_THIS_DAY} AND snapshot_ts >= %(snapshot_ts)s AND row_count = ({_COUNT_STORED})
"""

_UNFIT_COLUMNS = """
SELECT name || ' ' || type FROM unnest(%(columns)s::text[], %(types)s::text[]) AS ours (name, type)
WHERE (name, type::regtype::oid, -1) NOT IN (
    SELECT attname::text, atttypid, atttypmod FROM pg_attribute WHERE attrelid = %(table)s::text::regclass)
"""

# Ids repeat, so equal rows cancel one for one, and what is left is paired up within each id.
_LOG_CHANGES = f"""
WITH stored AS (SELECT {_COMPARED} FROM {{records}} WHERE {_THIS_DAY}),
fresh AS (SELECT {_COMPARED} FROM {{staged}}),
gone AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY datetime, billing_price) AS nth
    FROM (TABLE stored EXCEPT ALL TABLE fresh) AS rest),
came AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY datetime, billing_price) AS nth
    FROM (TABLE fresh EXCEPT ALL TABLE stored) AS rest),
logged AS (
    INSERT INTO {{changes}} (snapshot_ts, kind, account_id, date, id, newbuilding_id, datetime, old_price, new_price)
    SELECT %(snapshot_ts)s,
        CASE WHEN came.nth IS NULL THEN 'vanished' WHEN gone.nth IS NULL THEN %(new_kind)s ELSE 'changed' END,
        %(account_id)s, %(date)s::date, id, coalesce(came.newbuilding_id, gone.newbuilding_id),
        coalesce(came.datetime, gone.datetime), gone.billing_price, came.billing_price
    FROM gone FULL JOIN came USING (id, nth)
    RETURNING kind)
SELECT kind, count(*) FROM logged GROUP BY kind
"""

_REPLACE_DAY = (
    # In order, so that loads of different days cannot deadlock on their buildings.
    """INSERT INTO {buildings} AS known (account_id, newbuilding_id, name)
    SELECT DISTINCT account_id, newbuilding_id, newbuilding_name FROM {staged}
    WHERE newbuilding_name <> %(unknown)s ORDER BY newbuilding_id
    ON CONFLICT (account_id, newbuilding_id) DO UPDATE SET name = excluded.name WHERE known.name <> excluded.name""",
    """UPDATE {staged} AS fresh SET newbuilding_name = known.name FROM {buildings} AS known
    WHERE fresh.newbuilding_name = %(unknown)s
        AND (known.account_id, known.newbuilding_id) = (fresh.account_id, fresh.newbuilding_id)""",
    f"DELETE FROM {{records}} WHERE {_THIS_DAY}",
    f"INSERT INTO {{records}} ({_COLUMNS}) SELECT {_COLUMNS} FROM {{staged}}",
    f"UPDATE {{ledger}} SET snapshot_ts = %(snapshot_ts)s, row_count = %(rows)s WHERE {_THIS_DAY}",
)


def table_names(table: str) -> dict[str, str]:
    """Quote ``table`` or ``schema.table``, and the names of its companions."""
    bare = ".".join(re.sub(r'^"([^"]*)"$', r"\1", part.strip()) for part in table.split("."))
    parts = re.fullmatch(r"(?:([^.\0]+)\.)?([^.\0]+)", bare)
    if not parts or len(parts[2].encode()) > MAX_TABLE_BYTES:
        raise AirflowFailException(
            f"table must be 'name' or 'schema.name', with a name of up to {MAX_TABLE_BYTES} bytes, not {table!r}."
        )
    prefix = f"{_quoted(parts[1])}." if parts[1] else ""
    return {role: prefix + _quoted(parts[2] + ("" if role == "records" else f"_{role}")) for role in _TABLES}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class DayTables:
    """Replaces each cabinet-day in one transaction, over one psycopg 2 or 3 connection."""

    def __init__(
        self, connection: Any, names: dict[str, str], snapshot_ts: datetime, conn_id: str, key: object
    ) -> None:
        self._connection, self._names, self._snapshot_ts = connection, names, snapshot_ts
        self._lock = threading.Lock()
        self._conn_id = conn_id
        self._claimed: set[str] = set()
        self.key = key

    def create_missing(self) -> None:
        with self._transaction() as cursor:
            cursor.execute(_ONE_AT_A_TIME)
            missing = []
            for role in _TABLES:
                # IF NOT EXISTS would need the right to create tables on every run.
                cursor.execute("SELECT to_regclass(%s) IS NULL", (self._names[role],))
                if _rows(cursor) == [(True,)]:
                    missing.append(role)
            lost = [self._names[role] for role in _HISTORY if role in missing]
            if lost and not {"ledger", "changes"} <= set(missing):
                raise AirflowFailException(
                    f"{lost[0]} is missing, so the change log would no longer add up. "
                    f"Restore it, or start again by dropping {self._listed(_TABLES)}."
                )
            for role in missing:
                for statement in _TABLES[role]:
                    cursor.execute(statement.format_map(self._names))
            # Another type could round a price, which every later load would log as a re-billing.
            ours = {"columns": [field.name for field in _FIELDS], "types": [field.kind.postgres for field in _FIELDS]}
            if unfit := self._run(cursor, _UNFIT_COLUMNS, ours | {"table": self._names["records"]}):
                columns = ", ".join(column for (column,) in unfit)
                raise AirflowFailException(f"{self._names['records']} exists, and needs these columns: {columns}.")

    def still_has(self, receipt: Receipt) -> bool:
        """Ask the database: a failover or a restored backup can undo a commit."""
        day = {"account_id": receipt.label or self._conn_id, "date": receipt.date, "snapshot_ts": self._snapshot_ts}
        with self._transaction() as cursor:
            return bool(self._run(cursor, _STILL_LOADED, day))

    def write(self, report: DayReport) -> dict[str, int]:
        """Return the number of changes by kind, or ``{"stale_days": 1}`` if a newer snapshot is loaded."""
        label = report.label or report.conn_id
        if label not in self._claimed:
            self._claim(label, report)
        day = {
            "account_id": label,
            "date": report.date,
            "rows": report.rows,
            "snapshot_ts": self._snapshot_ts,
            "unknown": UNKNOWN_NAME,
        }
        # Before the transaction, because reading the batches may wait for Cian.
        csv = io.BytesIO()
        write_csv(csv, _FIELDS, report.with_constant("account_id", label), exact=True)
        with self._transaction() as cursor:
            [(loaded, rows)] = self._run(cursor, _LOCK_DAY, day)
            if loaded is not None and loaded > self._snapshot_ts:
                return {"stale_days": 1}
            if self._run(cursor, _COUNT_STORED, day) != [(rows,)]:
                raise AirflowFailException(
                    f"Rows were deleted from {self._names['records']} or added to it by hand, and would be logged as "
                    f"Cian's changes. Undo that, or delete these days of this cabinet from {self._listed(_HISTORY)}."
                )
            _stage(cursor, csv)
            day["new_kind"] = "first_load" if loaded is None else "added"
            changes = dict(self._run(cursor, _LOG_CHANGES, day))
            for statement in _REPLACE_DAY:
                self._run(cursor, statement, day)
        return changes

    def _claim(self, label: str, report: DayReport) -> None:
        """Refuse to replace another cabinet, or to store one twice."""
        token_in = "Password" if report.account_id is None else "Extra"
        owner = {"account_id": label, "conn_id": report.conn_id, "token_in": token_in, "token_hash": report.token_hash}
        with self._transaction() as cursor:
            cursor.execute(_ONE_AT_A_TIME)
            for other, conn_id, kept_in in self._run(cursor, _CLASHES, owner):
                forget = f"delete the row for {other!r} from {self._names['cabinets']}"
                raise AirflowFailException(
                    f"Cabinet {label!r} was loaded from connection {conn_id!r}, with another token in its {kept_in}. "
                    f"Give this cabinet a Login or account id of its own. If it is the same cabinet, {forget}."
                    if other == label
                    else f"This cabinet was loaded as {other!r}, and its days would be stored twice. In "
                    f"{self._listed(_TABLES)}, set account_id to {label!r} where it is {other!r}. If it is another "
                    f"cabinet, {forget}."
                )
            self._run(cursor, _CLAIM, owner)
        self._claimed.add(label)

    def _listed(self, roles: Iterable[str]) -> str:
        return ", ".join(self._names[role] for role in roles)

    def _run(self, cursor: Any, statement: str, params: dict[str, Any]) -> list[Any]:
        names = {role: name.replace("%", "%%") for role, name in self._names.items()}
        cursor.execute(statement.format(staged=_STAGED, **names), params)
        return _rows(cursor) if cursor.description else []

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        with self._lock:
            try:
                cursor = self._connection.cursor()
                # Whatever the server's default, a load that waited for a day must see what it waited for.
                cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5min'")
                yield cursor
                self._connection.commit()
            except BaseException as error:
                with suppress(Exception):  # On a lost connection this fails too, and would hide the cause.
                    self._connection.rollback()
                if self._connection.closed and isinstance(error, Exception):
                    cause = without_phones(str(error).partition("\n")[0])
                    raise DestinationClosedError(f"The connection to PostgreSQL was lost: {cause}") from None
                raise


def _rows(cursor: Any) -> list[Any]:
    # The connection's Extra may ask for rows as dicts.
    return [tuple(row.values() if isinstance(row, dict) else row) for row in cursor.fetchall()]


def _stage(cursor: Any, csv: io.BytesIO) -> None:
    cursor.execute(f"CREATE TEMP TABLE {_STAGED} ({postgres_columns(add_account_id=True)}) ON COMMIT DROP")
    statement = f"COPY {_STAGED} FROM STDIN (FORMAT csv, HEADER, ENCODING 'UTF8')"
    if hasattr(cursor, "copy_expert"):  # PostgresHook gives psycopg 2 or 3, depending on what is installed.
        csv.seek(0)
        cursor.copy_expert(statement, csv)
    else:
        with cursor.copy(statement) as copy:
            copy.write(csv.getbuffer())
