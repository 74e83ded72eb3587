"""Messages that give the user SQL to run."""

from __future__ import annotations

from collections.abc import Iterable

from ..._compat import AirflowFailException
from ...collection.days import CATCH_UP_DAYS
from ...collection.destination import Cabinet
from .tables import HISTORY, Tables


def edited_by_hand(tables: Tables, cabinet: Cabinet, day: str) -> AirflowFailException:
    deletes = [f"DELETE FROM {tables.by_role[role]} WHERE {_these_days(cabinet, [day])};" for role in HISTORY]
    reopen = (
        f"INSERT INTO {tables.by_role['ledger']} (account_id, date, unfinished) "
        f"VALUES ({_literal(cabinet.name)}, {_literal(day)}, true);"
    )
    return AirflowFailException(
        f"Records in {tables.by_role['records']} were edited, deleted or added by hand, and a load would log that as "
        "Cian's doing. Undo it. Or, to restore the day from Cian and start its log afresh, run the SQL below, which "
        f"also deletes that day's values in any columns that you added. The next lookback load then fetches {day}, or "
        f"a load with that date_from and date_to if it is old: {' '.join(deletes)} {reopen}"
    )


def how_to_give_up(tables: Tables, cabinet: Cabinet, days: Iterable[str]) -> str:
    return (
        f"Each lookback load tries unfinished days again, up to {CATCH_UP_DAYS} days before its range. To give up "
        f"those of cabinet {cabinet.name!r}, run: "
        f"UPDATE {tables.by_role['ledger']} SET unfinished = false WHERE {_these_days(cabinet, days)};"
    )


def _these_days(cabinet: Cabinet, days: Iterable[str]) -> str:
    listed = ", ".join(_literal(day) for day in sorted(days))
    return f"account_id = {_literal(cabinet.name)} AND date IN ({listed})"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
