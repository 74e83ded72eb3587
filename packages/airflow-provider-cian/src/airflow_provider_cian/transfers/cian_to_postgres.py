"""Keep a PostgreSQL table equal to Cian's records, and log what Cian changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from ..collection.destination import Receipt
from ..collection.phones import choose_policy
from ..destinations.permission import Permission
from ..destinations.postgres.announcements import ChangedDay, mark_announced, unannounced_days
from ..destinations.postgres.comparison import CHANGE_KINDS
from ..destinations.postgres.database import Database
from ..destinations.postgres.load import DayTables
from ..operators.assets import ConditionalOutlet, call_after_success
from ..operators.context import read_context
from .warehouse import CianWarehouseOperator


class CianToPostgresOperator(CianWarehouseOperator):
    """Bring each cabinet-day in a table up to date, and record every difference in ``<table>_changes``.

    The tables and their reports are created as needed. Each cabinet-day is one transaction, and an older DAG run
    never overwrites a newer one. The task returns counts: ``days``, ``rows``, ``stale_days``, ``first_load``,
    ``added``, ``changed`` and ``vanished``. It needs the ``postgres`` extra, and takes the parameters of
    ``CianWarehouseOperator``, and these:

    Args:
        postgres_conn_id: The database's connection. Templated.
        asset: An ``Asset`` (on Airflow 2.10 and 2.11, a ``Dataset``) or its name. It gets an event only when there
            are changes that it has not been told of.
    """

    template_fields: Sequence[str] = (*CianWarehouseOperator.template_fields, "postgres_conn_id")
    _count_names = (*CianWarehouseOperator._count_names, *CHANGE_KINDS)

    def __init__(self, *, postgres_conn_id: str = "postgres_default", asset: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.postgres_conn_id = postgres_conn_id
        self.asset = asset
        self._outlet = None if asset is None else ConditionalOutlet(asset)
        if self._outlet is not None:
            self.outlets = [*self.outlets, self._outlet.alias]

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        run = read_context(self, context)
        day_range = self._day_range(run)
        phones = choose_policy(self.phones, self.cian_conn_id)
        with closing(Database(self.postgres_conn_id, self.table)) as database:
            database.prepare()
            destination = DayTables(database, run.snapshot_time(), phones, Permission.read(self.allow_mass_change))
            with destination.advising_on_failure():
                receipts = self._load(day_range, destination, run, context)
            if self._outlet is not None:
                self._announce(self._outlet, database, receipts, context)
        return self._report(receipts)

    def _announce(
        self, outlet: ConditionalOutlet, database: Database, receipts: Sequence[Receipt], context: Mapping[str, Any]
    ) -> None:
        with database.session.transaction() as db:
            changed = unannounced_days(db, outlet.uri, {receipt.cabinet.name for receipt in receipts})
        if not changed:
            return
        self.log.info("Announcing %d changed cabinet-days to %s", len(changed), outlet.uri)
        outlet.emit(context, [day.cabinet for day in changed], [day.date for day in changed])
        # Not yet, because the task may still fail or be killed, and Airflow would then drop the event.
        call_after_success(self, partial(self._mark_announced, outlet.uri, changed))

    def _mark_announced(self, asset_uri: str, days: Sequence[ChangedDay]) -> None:
        with closing(Database(self.postgres_conn_id, self.table)) as database, database.turn() as db:
            mark_announced(db, asset_uri, days)
