"""Keep a PostgreSQL table equal to Cian's records, and log what Cian changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from .._compat import require_extra
from ..collect import run_start
from ..operators.base import CianRangeOperator
from ..postgres import CHANGE_KINDS, DayTables, table_names


class CianToPostgresOperator(CianRangeOperator):
    """Replace each cabinet-day in a table, and record every difference in ``<table>_changes``.

    The tables are created when missing. Each cabinet-day is one transaction, and an older DAG run never
    overwrites a newer one. The task returns counts: ``days``, ``rows``, ``stale_days``, ``first_load``,
    ``added``, ``changed`` and ``vanished``. It needs the ``postgres`` extra, and takes the parameters of
    ``CianRangeOperator``, and these:

    Args:
        postgres_conn_id: The database's connection. Templated.
        table: ``name`` or ``schema.name``, unquoted, in its exact letter case. Templated.
    """

    template_fields: Sequence[str] = (*CianRangeOperator.template_fields, "postgres_conn_id", "table")

    def __init__(self, *, postgres_conn_id: str = "postgres_default", table: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.postgres_conn_id = postgres_conn_id
        self.table = table

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        require_extra("postgres", "airflow.providers.postgres.hooks.postgres")
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        days, names = self._days(context), table_names(self.table)
        now = datetime.now(timezone.utc)
        # Airflow 2's `dags test` starts a run at the date given, and a future one would outrank every later run.
        snapshot_ts = min(run_start(context) or now, now)
        with closing(PostgresHook(postgres_conn_id=self.postgres_conn_id).get_conn()) as connection:
            tables = DayTables(
                connection, names, snapshot_ts, self.cian_conn_id, key=(self.postgres_conn_id, self.table)
            )
            tables.create_missing()
            receipts = self._collect(days, tables, context)
        counts = Counter(dict.fromkeys(("stale_days", *CHANGE_KINDS), 0))
        for receipt in receipts:
            counts.update(receipt.result)
        summary = {"days": len(receipts), "rows": sum(receipt.rows for receipt in receipts), **counts}
        self.log.info("Loaded %s: %s", self.table, summary)
        if counts["stale_days"]:
            self.log.warning("%d days were left alone: a run that began later has loaded them", counts["stale_days"])
        return summary
