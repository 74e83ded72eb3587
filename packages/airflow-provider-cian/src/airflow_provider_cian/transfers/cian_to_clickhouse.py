"""Keep a ClickHouse view equal to Cian's records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from .._compat import require_extra
from ..collection.destination import Receipt
from ..collection.phones import checked_mode, choose_policy
from ..destinations.clickhouse.tables import Tables
from ..destinations.mass_change import Permission
from ..operators.base import CianRangeOperator
from ..operators.context import read_context


class CianToClickHouseOperator(CianRangeOperator):
    """Bring each cabinet-day in ClickHouse up to date, so that a plain ``sum(billing_price)`` is right at any moment.

    ``table`` becomes a view of the records, and is created with the tables behind it. A day changes whole or not at
    all, and an older DAG run never overwrites a newer one. The task returns counts: ``days``, ``rows`` and
    ``stale_days``. It needs the ``clickhouse`` extra, and takes the parameters of ``CianRangeOperator``, and these:

    Args:
        clickhouse_conn_id: A connection of type ClickHouse. Templated.
        table: ``name`` or ``database.name``. Templated.
        allow_mass_change: ``True``, or a list of cabinets, to load an answer that wipes most of the stored days or
            their prices, or a new token that brings back no stored record. Templated.
        phones: ``keep``, ``mask`` (all but four digits), ``hash`` (with ``phone_key`` in Extra) or ``drop``.
            A stricter setting also applies to the days that are stored already.
    """

    template_fields: Sequence[str] = (
        *CianRangeOperator.template_fields,
        "clickhouse_conn_id",
        "table",
        "allow_mass_change",
    )

    def __init__(
        self,
        *,
        clickhouse_conn_id: str = "clickhouse_default",
        table: str,
        allow_mass_change: bool | str | Sequence[str | int] = False,
        phones: str = "keep",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.clickhouse_conn_id = clickhouse_conn_id
        self.table = table
        self.allow_mass_change = allow_mass_change
        self.phones = checked_mode(phones)

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        require_extra("clickhouse", "airflow.providers.clickhousedb.hooks.clickhouse")
        from airflow.providers.clickhousedb.hooks.clickhouse import ClickHouseHook

        from ..destinations.clickhouse.load import DayRows

        def push_what_was_delivered(receipts: list[Receipt]) -> None:
            self._push(context, "return_value", _add_up(receipts))

        run = read_context(self, context)
        day_range = self._day_range(run)
        tables = Tables(self.table)
        phones = choose_policy(self.phones, self.cian_conn_id)
        now = datetime.now(timezone.utc)
        with closing(ClickHouseHook(clickhouse_conn_id=self.clickhouse_conn_id).get_client()) as client:
            destination = DayRows(
                client,
                tables,
                conn_id=self.clickhouse_conn_id,
                snapshot_ts=min(run.started_at or now, now),  # A start in the future would outrank every later run.
                phones=phones,
                permission=Permission.read(self.allow_mass_change),
            )
            destination.prepare()
            receipts = self._collect(day_range, destination, run, before_failing=push_what_was_delivered)

        counts = _add_up(receipts)
        self.log.info("Loaded %s: %s", self.table, counts)
        if counts["stale_days"]:
            self.log.warning("%d days were left alone: a run that began later has loaded them", counts["stale_days"])
        return counts


def _add_up(receipts: Sequence[Receipt]) -> dict[str, int]:
    counts = Counter(days=0, rows=0, stale_days=0)
    for receipt in receipts:
        counts.update(receipt.result, days=1, rows=receipt.rows)
    return dict(counts)
