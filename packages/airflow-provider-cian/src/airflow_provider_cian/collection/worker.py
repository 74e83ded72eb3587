"""Fetch one cabinet's days, and hand each to the destination."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec

from .._compat import AirflowException
from ..api.records import RecordReader
from ..hooks.cian import CianAuthError, CianHook
from ..schema import Batch
from .days import DayRange
from .destination import (
    BlankDayHeldError,
    Cabinet,
    DayHeldError,
    DayReport,
    Destination,
    DestinationClosedError,
    Receipt,
)
from .failures import Failure, safe_copy
from .names import Names
from .progress import Progress
from .run_info import RunInfo
from .source import Source

log = logging.getLogger(__name__)

# Four days in flight keep a token at full pace while an answer takes up to 0.44 s, and bound the memory.
DAYS_IN_FLIGHT = 4

Outcome = Receipt | Failure


@dataclass(frozen=True)
class Job:
    """What all the cabinets of one task have in common."""

    day_range: DayRange
    destination: Destination
    run: RunInfo
    reader: RecordReader
    resume: bool
    on_delivery: Callable[[Receipt], object] | None


class CabinetWorker:
    """One cabinet's threads, names and progress. Making one raises if the connection has no usable token."""

    def __init__(self, hook: CianHook, job: Job) -> None:
        hook.get_conn()
        self._hook = hook
        self._job = job
        self._cabinet = _cabinet_of(hook)
        self._source = Source(hook, job.reader)
        self._days = job.day_range.days
        self._day_threads = ThreadPoolExecutor(DAYS_IN_FLIGHT)
        self._name_threads = ThreadPoolExecutor(DAYS_IN_FLIGHT)
        self._names = Names(hook, self._name_threads, job.run, job.destination)
        self._progress: Progress | None = None
        if job.resume and job.run.key:
            self._progress = Progress(job.run, (hook.token_key, hook.label, job.destination.key))
        self._empty_days: set[str] = set()
        self._refusal: AirflowException | None = None
        self._stopped = threading.Event()
        self._finished = False

    def run(self) -> list[Outcome]:
        """Try every day. It raises only if the destination closes."""
        try:
            self._days = self._job.destination.begin_cabinet(self._cabinet, self._job.day_range, self._source)
        except Exception as error:
            return self._fail_all(self._days, error)
        outcomes = {outcome.date: outcome for outcome in self._attempt_all(self._days)}
        held_days = [day for day, outcome in outcomes.items() if _is_held(outcome)]
        must_wait = any(map(_has_failed, outcomes.values())) and any(map(_would_lose, outcomes.values()))
        for outcome in self._settle(held_days, must_wait):
            outcomes[outcome.date] = outcome
        self._finished = True
        return list(outcomes.values())

    def stop(self) -> None:
        """Start nothing more. It does not wait, since a task that timed out may have a request stuck."""
        self._stopped.set()
        self._day_threads.shutdown(wait=False, cancel_futures=True)
        self._name_threads.shutdown(wait=False, cancel_futures=True)
        if self._finished:  # Closing a socket under a thread that reads it would leave that thread to its timeout.
            self._hook.close()

    def forget_progress(self) -> None:
        if self._progress is None:
            return
        for day in self._days:
            self._progress.forget(day)

    def _settle(self, held_days: Sequence[str], must_wait: bool) -> list[Outcome]:
        try:
            self._job.destination.release_held_days(self._cabinet, self._source)
        except Exception as error:
            return self._fail_all(held_days, error)
        if must_wait:  # Failed days may hide the rest of a mass change, and retries would let it through.
            reason = "A day that would lose most of its records or prices is left as it is until the failed days load."
            return self._fail_all(held_days, AirflowException(reason))
        return self._attempt_all(held_days)

    def _fail_all(self, days: Sequence[str], error: Exception) -> list[Outcome]:
        if isinstance(error, DestinationClosedError):
            raise error
        safe_error = safe_copy(error, self._hook.who, "a stored day")
        return [Failure(self._cabinet.label, day, safe_error) for day in days]

    def _attempt_all(self, days: Sequence[str]) -> list[Outcome]:
        outcomes = []
        log_every = max(10, len(days) // 20)
        for outcome in self._day_threads.map(self._attempt, days):
            outcomes.append(outcome)
            if len(outcomes) % log_every == 0:
                log.info("%s: %d of %d days done", self._hook.who, len(outcomes), len(days))
        return outcomes

    def _attempt(self, day: str) -> Outcome:
        if self._refusal is not None:
            return Failure(self._cabinet.label, day, self._refusal)
        try:
            return self._reported(self._recall_or_deliver(day))
        except DestinationClosedError as error:
            self._refusal = error
            raise
        except Exception as error:
            safe_error = safe_copy(error, self._hook.who, day)
        if isinstance(safe_error, CianAuthError):
            self._refusal = safe_error
        return Failure(self._cabinet.label, day, safe_error)

    def _reported(self, receipt: Receipt) -> Receipt:
        if self._job.on_delivery is not None:
            self._job.on_delivery(receipt)
        return receipt

    def _recall_or_deliver(self, day: str) -> Receipt:
        if self._progress is None:
            return self._deliver(day)
        receipt = self._progress.recall(day)
        if receipt is None or not self._job.destination.still_has(receipt):
            receipt = self._deliver(day)
        self._progress.note(receipt)
        return receipt

    def _deliver(self, day: str) -> Receipt:
        # An empty day comes here twice if it was held, and a history of them would take twice as long.
        records = [] if day in self._empty_days else self._hook.get_raw_reports(day)
        if not records:
            self._empty_days.add(day)
        if self._stopped.is_set():
            raise AirflowException("The task was stopped.")
        report = DayReport(self._cabinet, day, len(records), self._complete_batches(day, records))
        result = self._job.destination.write(report)
        return Receipt(self._cabinet, day, report.rows, result)

    def _complete_batches(self, day: str, records: Sequence[msgspec.Raw]) -> Iterator[Batch]:
        """Add the fields that Cian's records do not have, and convert the phones."""
        for batch in self._job.reader.batches(records):
            size = len(batch["id"])
            batch["newbuilding_name"] = self._names.of(batch["newbuilding_id"])
            batch["date"] = [day] * size
            batch["account_id"] = [self._cabinet.label] * size
            yield self._job.destination.phones.apply(batch)


def _is_held(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and isinstance(outcome.error, DayHeldError)


def _would_lose(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and _is_held(outcome) and not isinstance(outcome.error, BlankDayHeldError)


def _has_failed(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and not _is_held(outcome)


def _cabinet_of(hook: CianHook) -> Cabinet:
    account_id = None if hook.account_id is None else hook.label
    return Cabinet(hook.cian_conn_id, account_id, hook.label, hook.token_key.token_hash)
