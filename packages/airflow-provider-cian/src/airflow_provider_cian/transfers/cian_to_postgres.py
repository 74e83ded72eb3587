"""Keep a PostgreSQL table equal to Cian's records, and log what Cian changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, timezone
from functools import partial
from typing import Any

from .._compat import AirflowException
from ..collection.days import DayRange
from ..collection.destination import DestinationClosedError, Receipt
from ..collection.phones import checked_mode, choose_policy
from ..collection.run_info import RunInfo
from ..destinations.mass_change import Permission
from ..destinations.postgres.announcements import ChangedDay, mark_announced, unannounced_days
from ..destinations.postgres.comparison import CHANGE_KINDS
from ..destinations.postgres.database import Database
from ..destinations.postgres.load import DayTables
from ..operators.assets import ConditionalOutlet, call_after_success
from ..operators.base import CianRangeOperator
from ..operators.context import read_context


class CianToPostgresOperator(CianRangeOperator):
    """Bring each cabinet-day in a table up to date, and record every difference in ``<table>_changes``.

    The tables and their reports are created as needed. Each cabinet-day is one transaction, and an older DAG run
    never overwrites a newer one. The task returns counts: ``days``, ``rows``, ``stale_days``, ``first_load``,
    ``added``, ``changed`` and ``vanished``. It needs the ``postgres`` extra, and takes the parameters of
    ``CianRangeOperator``, and these:

    Args:
        postgres_conn_id: The database's connection. Templated.
        table: ``name`` or ``schema.name``, unquoted, in its exact letter case. Templated.
        allow_mass_change: ``True``, or a list of cabinets, to load an answer that wipes most of the stored days or
            their prices, or a new token that brings back no stored record. Templated.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
            A stricter setting also applies to the days that are stored already.
        asset: An ``Asset`` (on Airflow 2.10 and 2.11, a ``Dataset``) or its name. It gets an event only when there
            are changes that it has not been told of.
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
        asset: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.postgres_conn_id = postgres_conn_id
        self.table = table
        self.allow_mass_change = allow_mass_change
        self.phones = checked_mode(phones)
        self.asset = asset
        self._outlet = None if asset is None else ConditionalOutlet(asset)
        if self._outlet is not None:
            self.outlets = [*self.outlets, self._outlet.alias]

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        run = read_context(self, context)
        day_range = self._day_range(run)
        with closing(Database(self.postgres_conn_id, self.table)) as database:
            receipts = self._load(database, day_range, run, context)
            if self._outlet is not None:
                self._announce(self._outlet, database, receipts, context)
        counts = _add_up(receipts)
        self.log.info("Loaded %s: %s", self.table, counts)
        if counts["stale_days"]:
            self.log.warning("%d days were left alone: a run that began later has loaded them", counts["stale_days"])
        return counts

    def _load(self, database: Database, day_range: DayRange, run: RunInfo, context: Mapping[str, Any]) -> list[Receipt]:
        def push_what_was_delivered(receipts: list[Receipt]) -> None:
            self._push(context, "return_value", _add_up(receipts))

        phones = choose_policy(self.phones, self.cian_conn_id)
        database.prepare()
        destination = DayTables(database, _snapshot_ts(run), phones, Permission.read(self.allow_mass_change))
        try:
            return self._collect(day_range, destination, run, before_failing=push_what_was_delivered)
        except DestinationClosedError:
            raise
        except AirflowException as error:
            if advice := destination.advice_on_failure():
                raise type(error)("\n".join([str(error), *advice])) from None
            raise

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
