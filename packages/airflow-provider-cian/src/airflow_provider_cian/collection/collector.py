"""Collect cabinets side by side, and report on all their days together."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from .._compat import AirflowException
from ..api import state
from ..api.records import RecordReader
from ..hooks import CianHook
from .days import DayRange, today_in_moscow
from .destination import Destination, Receipt
from .failures import Failure, summarise
from .run_info import RunInfo
from .worker import CabinetWorker, Job, Outcome

log = logging.getLogger(__name__)


def collect(
    hooks: Sequence[CianHook],
    day_range: DayRange,
    destination: Destination,
    run: RunInfo,
    *,
    resume: bool = True,
    on_delivery: Callable[[Receipt], object] | None = None,
) -> list[Receipt]:
    """Deliver every day that can be delivered, then raise if any could not.

    Args:
        resume: Whether the task's retry may skip the days that this try delivers.
        on_delivery: Called with each day's receipt as soon as there is one, from several threads.

    Returns:
        Receipts by cabinet, then by day.
    """
    _remove_expired_state()
    if day_range.last > today_in_moscow():
        log.warning("Days after %s have not begun in Moscow, and are left out", today_in_moscow())
        day_range = day_range.without_future()
    job = Job(day_range, destination, run, RecordReader(), resume, on_delivery)
    outcomes: list[Outcome] = []
    workers = []
    for hook in hooks:
        try:
            # In this thread, because masking a token talks to Airflow's supervisor.
            workers.append(CabinetWorker(hook, job))
        except AirflowException as error:
            outcomes += [Failure(hook.label, day, error) for day in day_range.days]
    outcomes += _run_side_by_side(workers)

    receipts = [outcome for outcome in outcomes if isinstance(outcome, Receipt)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    _log_summary(receipts, len(outcomes))
    if failures:
        raise summarise(failures, len(outcomes))
    for worker in workers:
        worker.forget_progress()  # So that a task cleared after success fetches everything.
    return receipts


def _run_side_by_side(workers: Sequence[CabinetWorker]) -> list[Outcome]:
    if not workers:
        return []
    with ExitStack() as on_exit:
        threads = ThreadPoolExecutor(len(workers))
        on_exit.callback(threads.shutdown, wait=False)
        for worker in workers:
            on_exit.callback(worker.stop)
        running = [threads.submit(worker.run) for worker in workers]
        for finished in as_completed(running):
            finished.result()  # Raises at once if the destination has closed.
    return [outcome for finished in running for outcome in finished.result()]


def _remove_expired_state() -> None:
    try:
        state.remove_expired()
    except state.UnsafeFolderError as error:
        raise AirflowException(str(error)) from None


def _log_summary(receipts: Sequence[Receipt], total: int) -> None:
    records = sum(receipt.rows for receipt in receipts)
    empty_days = sum(receipt.rows == 0 for receipt in receipts)
    log.info("Collected %d of %d cabinet-days: %d records, %d empty days", len(receipts), total, records, empty_days)
