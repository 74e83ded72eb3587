"""What the operators for many days and cabinets have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from .._compat import AirflowFailException, BaseOperator
from ..accounts import accounts_of, has_unlisted_cabinet, sanitize_id
from ..collect import Destination, Receipt, collect
from ..days import days_to_collect
from ..hooks import CianHook


class CianRangeOperator(BaseOperator):
    """The range parameters, all templated. Give ``date_from`` and ``date_to``, or ``lookback_days``.

    Cabinets are collected side by side, each at its full pace. A bad day or cabinet does not stop the
    others: the task fails at the end and lists them.

    Args:
        cian_conn_id: A connection of type Cian or HTTP.
        date_from: The first day, as ``YYYY-MM-DD``, ``DD.MM.YYYY`` or a ``date``.
        date_to: The last day, included. A range above ten years is refused.
        lookback_days: This many days, ending the day before the run's date in Moscow.
        account_ids: Ids from the connection's Extra; ``"all"`` to read them when the task runs; or ``None``
            for the one cabinet whose token is in Password.
    """

    template_fields: Sequence[str] = ("cian_conn_id", "date_from", "date_to", "lookback_days", "account_ids")
    ui_color = "#d6e8ff"

    def __init__(
        self,
        *,
        cian_conn_id: str = CianHook.default_conn_name,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        lookback_days: int | str | None = None,
        account_ids: Sequence[str | int] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cian_conn_id = cian_conn_id
        self.date_from = date_from
        self.date_to = date_to
        self.lookback_days = lookback_days
        self.account_ids = account_ids

    def _days(self, context: Mapping[str, Any]) -> list[str]:
        return days_to_collect(self.date_from, self.date_to, self.lookback_days, context)

    def _collect(self, days: list[str], destination: Destination, context: Mapping[str, Any]) -> list[Receipt]:
        hooks = self._hooks()
        self.log.info("Collecting %s to %s for %d cabinet(s)", days[0], days[-1], len(hooks))
        return collect(hooks, days, destination, context, dag_id=self.dag_id, resume_as=self.task_id)

    def _hooks(self) -> list[CianHook]:
        connection = CianHook.get_connection(self.cian_conn_id)  # Once: on Airflow 3 it is an API call.
        wanted = self.account_ids
        if wanted is None:
            return [CianHook(self.cian_conn_id, connection=connection)]
        if isinstance(wanted, str) and wanted.strip().lower() == "all":
            wanted = [account.id for account in accounts_of(connection)]
            if wanted and has_unlisted_cabinet(connection):
                raise AirflowFailException(
                    f"account_ids='all' means the accounts in the Extra of connection {self.cian_conn_id!r}, and its "
                    "Password holds a token that is not among them. List that cabinet too, or empty Password."
                )
        if isinstance(wanted, str) and ("," in wanted or "[" in wanted):
            raise AirflowFailException(
                f"account_ids must be a list, not the text {wanted!r}. "
                "A template gives a list only in a DAG with render_template_as_native_obj=True."
            )
        listed = [wanted] if isinstance(wanted, str | int) else wanted
        ids = list(dict.fromkeys(str(account_id).strip() for account_id in listed))
        if not ids:
            raise AirflowFailException(
                f"account_ids={self.account_ids!r} selects no cabinet of connection {self.cian_conn_id!r}. "
                "List accounts in its Extra, or pass None to use the token in Password."
            )
        if len(set(map(sanitize_id, ids))) < len(ids):
            raise AirflowFailException(f"account_ids has ids that sanitise alike: {ids}. Rename one in Extra.")
        return [CianHook(self.cian_conn_id, account_id, connection=connection) for account_id in ids]
