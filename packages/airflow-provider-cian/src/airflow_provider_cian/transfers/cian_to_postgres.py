"""Keep a PostgreSQL table equal to Cian's records, and log what Cian changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from .._compat import AirflowException, require_extra
from ..collection.days import DayRange
from ..collection.destination import DestinationClosedError, Receipt
from ..collection.phones import checked_mode, choose_policy
from ..collection.run_info import RunInfo
from ..destinations.mass_change import Permission
from ..destinations.postgres.comparison import CHANGE_KINDS
from ..destinations.postgres.load import DayTables
from ..destinations.postgres.tables import Tables
from ..operators.base import CianRangeOperator
from ..operators.context import read_context


class CianToPostgresOperator(CianRangeOperator):
    """Bring each cabinet-day in a table up to date, and record every difference in ``<table>_changes``.

    The tables are created or upgraded as needed. Each cabinet-day is one transaction, and an older DAG run never
    overwrites a newer one. The task returns counts: ``days``, ``rows``, ``stale_days``, ``first_load``,
    ``added``, ``changed`` and ``vanished``. It needs the ``postgres`` extra, and takes the parameters of
    ``CianRangeOperator``, and these:

    Args:
        postgres_conn_id: The database's connection. Templated.
        table: ``name`` or ``schema.name``, unquoted, in its exact letter case. Templated.
        allow_mass_change: ``True``, or a list of cabinets, to load an answer that wipes most of the stored days or
            their prices, or a new token that brings back no stored record. Templated.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
            A stricter setting also applies to the days that are stored already.
    """

    template_fields: Sequence[str] = (
        *CianRangeOperator.template_fields,
        "postgres_conn_id",
        "table",
        "allow_mass_change",
    )

    def __init__(
        self,
        *,
        postgres_conn_id: str = "postgres_default",
        table: str,
        allow_mass_change: bool | str | Sequence[str | int] = False,
        phones: str = "keep",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.postgres_conn_id = postgres_conn_id
        self.table = table
        self.allow_mass_change = allow_mass_change
        self.phones = checked_mode(phones)

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        require_extra("postgres", "airflow.providers.postgres.hooks.postgres")
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        run = read_context(self, context)
        day_range = self._day_range(run)
        tables = Tables(self.table)
        phones = choose_policy(self.phones, self.cian_conn_id)
        permission = Permission.read(self.allow_mass_change)
        destination = DayTables(
            PostgresHook(postgres_conn_id=self.postgres_conn_id).get_conn(),
            tables,
            conn_id=self.postgres_conn_id,
            snapshot_ts=_snapshot_ts(run),
            phones=phones,
            permission=permission,
        )
        with closing(destination):
            destination.prepare()
            receipts = self._load(day_range, destination, run)
        counts = _add_up(receipts)
        self.log.info("Loaded %s: %s", self.table, counts)
        if counts["stale_days"]:
            self.log.warning("%d days were left alone: a run that began later has loaded them", counts["stale_days"])
        return counts

    def _load(self, day_range: DayRange, destination: DayTables, run: RunInfo) -> list[Receipt]:
        try:
            return self._collect(day_range, destination, run)
        except DestinationClosedError:
            raise
        except AirflowException as error:
            if advice := destination.advice_on_failure():
                raise type(error)("\n".join([str(error), *advice])) from None
            raise


def _snapshot_ts(run: RunInfo) -> datetime:
    now = datetime.now(timezone.utc)
    if run.started_at is None:
        return now
    # Airflow 2's `dags test` starts a run at the date given, and a future one would outrank every later run.
    return min(run.started_at, now)


def _add_up(receipts: Sequence[Receipt]) -> dict[str, int]:
    counts = Counter(dict.fromkeys(("days", "rows", "stale_days", *CHANGE_KINDS), 0))
    for receipt in receipts:
        counts.update(receipt.result, days=1, rows=receipt.rows)
    return dict(counts)
