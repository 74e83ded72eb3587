"""Fetch days for cabinets, side by side, and hand each day to a destination."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, Protocol

import msgspec

from . import state
from ._compat import AirflowException, AirflowFailException
from .hooks.cian import CianAuthError, CianHook
from .names import Names
from .privacy import without_phones
from .reports import RecordReader, ReportError
from .schema import Batch

log = logging.getLogger(__name__)

# Four days in flight keep a token at full pace while an answer takes up to 0.44 s, and bound the memory.
DAYS_IN_FLIGHT = 4
MAX_FAILURES_SHOWN = 40


@dataclass(frozen=True)
class DayReport:
    """One cabinet's day. ``batches`` can be read once, and raises if a record is unreadable."""

    conn_id: str
    account_id: str | None
    label: str | None
    token_hash: str
    date: str
    rows: int
    batches: Iterator[Batch]

    def with_constant(self, name: str, value: object) -> Iterator[Batch]:
        """The batches, with a column that holds one value."""
        return (batch | {name: [value] * len(batch["id"])} for batch in self.batches)


class Receipt(msgspec.Struct):
    """A delivered day, with what the destination said about it."""

    label: str | None
    date: str
    rows: int
    result: Any


class DestinationClosedError(AirflowException):
    """The destination can take no more days, so none is worth fetching."""


class Destination(Protocol):
    """Where days go. Several threads call it at once."""

    @property
    def key(self) -> object:
        """Differs whenever the output would, so that a retry with other settings starts afresh."""

    def write(self, report: DayReport) -> Any:
        """Store the whole day or nothing, and return a small JSON value."""

    def still_has(self, receipt: Receipt) -> bool:
        """Whether a retry may skip a day that an earlier try delivered."""


def run_start(context: Mapping[str, Any]) -> datetime | None:
    """When the DAG run began, in UTC. Clearing a finished run moves it."""
    start = getattr(context.get("dag_run"), "start_date", None)
    if not isinstance(start, datetime):
        return None
    return start.astimezone(timezone.utc) if start.tzinfo else start.replace(tzinfo=timezone.utc)


def collect(
    hooks: Sequence[CianHook],
    days: Sequence[str],
    destination: Destination,
    context: Mapping[str, Any],
    *,
    dag_id: str,
    resume_as: str | None = None,
) -> list[Receipt]:
    """Deliver every day that can be delivered, then raise if any could not.

    Args:
        resume_as: The task's id, if its retry should skip the days that this try delivers.

    Returns:
        Receipts by cabinet, then by day.
    """
    state.remove_expired()
    start = run_start(context)
    # Run ids get reused. Without its start, a run could be served the names of an earlier one.
    run_key = start and (dag_id, context["run_id"], start.isoformat())
    task_key = run_key and resume_as and (resume_as, getattr(context.get("ti"), "map_index", -1))
    try_number = getattr(context.get("ti"), "try_number", 1)
    reader = RecordReader()
    failures: list[_Failure] = []
    jobs: dict[Future[Receipt | _Failure], _Cabinet] = {}
    with ExitStack() as stack:
        for hook in hooks:
            try:
                # In this thread, because masking a token talks to Airflow's supervisor.
                hook.get_conn()
            except AirflowException as error:
                failures.append(_Failure(hook.label, "every day", error))
                continue
            cabinet = _Cabinet(hook, reader, destination, run_key, task_key, try_number)
            stack.callback(cabinet.stop)
            jobs |= {cabinet.submit(day): cabinet for day in days}
        for done, job in enumerate(as_completed(jobs), 1):
            if isinstance(outcome := job.result(), _Failure) and isinstance(outcome.error, DestinationClosedError):
                raise outcome.error
            if len(jobs) > 1 and done % max(10, len(jobs) // 20) == 0:
                log.info("%d of %d cabinet-days done", done, len(jobs))

    outcomes = [job.result() for job in jobs]
    failures += [outcome for outcome in outcomes if isinstance(outcome, _Failure)]
    receipts = [outcome for outcome in outcomes if isinstance(outcome, Receipt)]
    total = len(hooks) * len(days)
    rows, empty = sum(receipt.rows for receipt in receipts), sum(not receipt.rows for receipt in receipts)
    log.info("Collected %d of %d cabinet-days: %d records, %d empty days", len(receipts), total, rows, empty)
    if failures:
        raise failures[0].error if total == 1 else _summary(failures, total - len(receipts), total)
    if task_key:
        for cabinet, receipt in zip(jobs.values(), receipts, strict=True):
            cabinet.progress(receipt.date).clear()
    return receipts


@dataclass(frozen=True)
class _Failure:
    label: str | None
    day: str
    error: AirflowException

    @property
    def cause(self) -> str:
        """The error's text, naming the cabinet once."""
        text, cabinet = str(self.error), f"cabinet {self.label!r}"
        return f"{cabinet}: {text}" if self.label and cabinet not in text else text


class _Cabinet:
    """One cabinet's threads, names and progress."""

    def __init__(
        self,
        hook: CianHook,
        reader: RecordReader,
        destination: Destination,
        run_key: object,
        task_key: object,
        try_number: int,
    ) -> None:
        self._hook, self._reader, self._destination, self._try_number = hook, reader, destination, try_number
        self._days, self._lookups = ThreadPoolExecutor(DAYS_IN_FLIGHT), ThreadPoolExecutor(DAYS_IN_FLIGHT)
        self._names = Names(hook.get_newbuilding_name, self._lookups, run_key and (hook.token_key, run_key))
        self._progress_key = task_key and (hook.token_key, hook.label, run_key, task_key, destination.key)
        self._refusal: AirflowException | None = None
        self._stopped = threading.Event()

    def submit(self, day: str) -> Future[Receipt | _Failure]:
        return self._days.submit(self._attempt, day)

    def progress(self, day: str) -> state.SharedValue:
        return state.SharedValue("progress", self._progress_key, day)

    def stop(self) -> None:
        """Do not wait: when a task times out or is killed, a request may be stuck."""
        self._stopped.set()
        for pool in (self._days, self._lookups):
            pool.shutdown(wait=False, cancel_futures=True)
        self._hook.close()

    def _attempt(self, day: str) -> Receipt | _Failure:
        try:
            return _Failure(self._hook.label, day, self._refusal) if self._refusal else self._resume(day)
        except Exception as error:
            failure = _Failure(self._hook.label, day, _safe_copy(error, self._hook.who, day))
            if isinstance(error, CianAuthError | DestinationClosedError):
                self._refusal = failure.error
            return failure

    def _resume(self, day: str) -> Receipt:
        if not self._progress_key:
            return self._deliver(day)
        receipt: Receipt | None
        noted_in, receipt = self.progress(day).get(tuple[int, Receipt]) or (0, None)
        # A try in between may have run on another host, and delivered the day anew.
        if receipt is None or noted_in < self._try_number - 1 or not self._destination.still_has(receipt):
            receipt = self._deliver(day)
        self.progress(day).set((self._try_number, receipt))
        return receipt

    def _deliver(self, day: str) -> Receipt:
        hook = self._hook
        records = hook.get_raw_reports(day)
        if self._stopped.is_set():
            raise AirflowException("The task was stopped.")
        account_id = None if hook.account_id is None else hook.label
        cabinet = (hook.cian_conn_id, account_id, hook.label, hook.token_key[1])
        report = DayReport(*cabinet, day, len(records), self._batches(day, records))
        return Receipt(hook.label, day, report.rows, self._destination.write(report))

    def _batches(self, day: str, records: Sequence[msgspec.Raw]) -> Iterator[Batch]:
        for batch in self._reader.batches(records):
            size = len(batch["id"])
            names = self._names.of(batch["newbuilding_id"])
            yield batch | {"newbuilding_name": names, "date": [day] * size, "account_id": [self._hook.label] * size}


def _safe_copy(error: Exception, who: str, day: str) -> AirflowException:
    """Drop the traceback, which keeps the day's records alive, and whatever a library may quote from them."""
    if isinstance(error, AirflowException):
        return type(error)(str(error))
    if isinstance(error, ReportError):
        return AirflowException(f"{who}: Cian's answer for {day} cannot be read: {error}.")
    first_line = str(error).partition("\n")[0]
    return AirflowException(f"{who}: {type(error).__name__}: {without_phones(first_line)}")


def _summary(failures: Sequence[_Failure], failed: int, total: int) -> AirflowException:
    days_by_cause: dict[str, list[str]] = {}
    for failure in failures:
        days_by_cause.setdefault(failure.cause, []).append(failure.day)
    lines = [f"- {cause}\n  on {_shortened(days, ', ')}" for cause, days in days_by_cause.items()]
    hopeless = all(isinstance(failure.error, AirflowFailException) for failure in failures)
    message = f"{failed} of {total} cabinet-days failed:\n" + _shortened(lines, "\n")
    return AirflowFailException(message) if hopeless else AirflowException(message)


def _shortened(items: list[str], separator: str) -> str:
    more = len(items) - MAX_FAILURES_SHOWN
    return separator.join(items[:MAX_FAILURES_SHOWN] + [f"and {more} more"] * (more > 0))
