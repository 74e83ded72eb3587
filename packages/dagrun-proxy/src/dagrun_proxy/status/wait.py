"""Why one sensor waits."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from dagrun_proxy.status.aliases import Alias
from dagrun_proxy.status.cells import Attention, Cell
from dagrun_proxy.status.missing import why_missing
from dagrun_proxy.status.stored import Notice

NEAREST = 3
"""How many partitions are shown on each side of a date that has none."""


@dataclass(frozen=True)
class Ask:
    """What an `ExternalTaskSensor` waits for. With no task and no group, it waits for the run itself.

    Attributes:
        dates: `None` if they cannot be known.
        allowed_states: Empty if they cannot be known.
    """

    dag_id: str
    task_ids: tuple[str, ...] = ()
    group_id: str | None = None
    dates: tuple[datetime, ...] | None = None
    allowed_states: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wait:
    """The answer to an `Ask`.

    Attributes:
        verdict: The main reason. `None` if the dates are not known and nothing else is wrong.
        holding: The dates that hold the sensor, earliest first.
        missing: The first of them for which nothing is on record.
        nearest: The partitions around `missing`.
    """

    verdict: Notice | None
    holding: list[datetime]
    missing: datetime | None
    nearest: list[datetime]


def first_missing(ask: Ask, alias: Alias) -> datetime | None:
    return min(set(ask.dates or ()).difference(alias.partitions), default=None)


def explain_wait(ask: Ask, alias: Alias, proxy_tasks: Collection[str]) -> Wait:
    """`alias` must hold its runs at the dates asked for, and those around `first_missing`."""
    holding = [date for date in sorted(ask.dates or ()) if not _is_met(ask, alias, date)]
    missing = first_missing(ask, alias)
    nearest = []
    if missing:
        nearest += [each for each in alias.partitions if each < missing][-NEAREST:]
        nearest += [each for each in alias.partitions if each > missing][:NEAREST]
    if alias.dag is None:
        return Wait(Notice("No proxy DAG here has this id, so no sensor here is released."), holding, missing, [])
    verdict = _mistake(ask, proxy_tasks)
    if verdict is None and ask.dates is not None:
        verdict = _of_dates(ask, alias, holding, missing)
    return Wait(verdict, holding, missing, nearest)


def _is_met(ask: Ask, alias: Alias, date: datetime) -> bool:
    run = alias.runs.get(date)
    if run is None:
        return False
    if not ask.task_ids:
        return run.state == "success"
    return run.task_state == "success" and ask.task_ids == (run.task_id,)


def _mistake(ask: Ask, proxy_tasks: Collection[str]) -> Notice | None:
    """Return what is wrong with the sensor whatever its dates."""
    if not proxy_tasks:
        return None
    advice = f"Set `external_task_id={min(proxy_tasks)!r}`."
    if ask.group_id:
        return Notice(f"The sensor waits for the task group `{ask.group_id}`, and a proxy has no groups. {advice}")
    for task_id in ask.task_ids:
        if task_id not in proxy_tasks:
            return Notice(f"The sensor waits for the task `{task_id}`, which this proxy does not have. {advice}")
    if ask.allowed_states and "success" not in ask.allowed_states:
        return Notice("The sensor's `allowed_states` leave out `success`, so a release does not end its wait.")
    if ask.dates and len(set(ask.dates)) < len(ask.dates):
        return Notice("The sensor's `execution_date_fn` returns a date twice, so it never counts enough runs.")
    return None


def _of_dates(ask: Ask, alias: Alias, holding: list[datetime], missing: datetime | None) -> Notice:
    if not holding:
        return Notice("Everything that is asked for is released.", Attention.NONE)
    on_record = set(alias.partitions)
    notices = [_of_cell(ask, alias.cell(date)) for date in holding if date in on_record]
    if missing:
        notices.append(why_missing(missing, alias.partitions))
    urgent = [notice for notice in notices if notice.attention is not Attention.NONE]
    return (urgent or notices)[0]


def _of_cell(ask: Ask, cell: Cell) -> Notice:
    if cell.is_released and ask.task_ids:
        return Notice("The proxy run was made when its task had another id. Clear it to run the DAG's latest version.")
    if cell.is_released:
        return Notice(
            "The proxy's task was released by hand. That does not help a sensor that waits for its failed run."
        )
    return Notice(f"{cell.reason[0].upper()}{cell.reason[1:]}.", cell.attention)
