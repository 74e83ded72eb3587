"""Keep a ClickHouse view equal to Cian's records."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from .._compat import require_extra
from ..collection.phones import choose_policy
from ..destinations.clickhouse.tables import Tables
from ..destinations.permission import Permission
from ..operators.context import read_context
from .warehouse import CianWarehouseOperator


class CianToClickHouseOperator(CianWarehouseOperator):
    """Bring each cabinet-day in ClickHouse up to date, so that a plain ``sum(billing_price)`` is right at any moment.

    ``table`` becomes a view of the records, and is created with the tables behind it. A day changes whole or not at
    all, and an older DAG run never overwrites a newer one. The task returns counts: ``days``, ``rows`` and
    ``stale_days``. It needs the ``clickhouse`` extra, and takes the parameters of ``CianWarehouseOperator``, and this:

    Args:
        clickhouse_conn_id: A connection of type ClickHouse. Templated.
    """

    template_fields: Sequence[str] = (*CianWarehouseOperator.template_fields, "clickhouse_conn_id")

    def __init__(self, *, clickhouse_conn_id: str = "clickhouse_default", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clickhouse_conn_id = clickhouse_conn_id

    def execute(self, context: Mapping[str, Any]) -> dict[str, int]:
        require_extra("clickhouse", "airflow.providers.clickhousedb.hooks.clickhouse")
        from airflow.providers.clickhousedb.hooks.clickhouse import ClickHouseHook

        from ..destinations.clickhouse.load import DayRows

        run = read_context(self, context)
        day_range = self._day_range(run)
        tables = Tables(self.table)
        phones = choose_policy(self.phones, self.cian_conn_id)
        with closing(ClickHouseHook(clickhouse_conn_id=self.clickhouse_conn_id).get_client()) as client:
            destination = DayRows(
                client,
                tables,
                conn_id=self.clickhouse_conn_id,
                snapshot_ts=run.snapshot_time(),
                phones=phones,
                permission=Permission.read(self.allow_mass_change),
            )
            destination.prepare()
            receipts = self._load(day_range, destination, run, context)
        return self._report(receipts)
