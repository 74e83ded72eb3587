"""Buildings' names, each fetched once for a DAG run on a host."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, Future

from .._compat import AirflowException, AirflowFailException
from ..api.state import SharedValue
from ..hooks import CianHook
from .destination import Destination
from .run_info import RunInfo

log = logging.getLogger(__name__)

LOCK_TIMEOUT_SECONDS = 60.0


class Names:
    """One cabinet's names. The lookups run in ``threads``, so that their waits overlap."""

    def __init__(self, hook: CianHook, threads: Executor, run: RunInfo, destination: Destination) -> None:
        self._hook = hook
        self._threads = threads
        self._run = run
        self._destination = destination
        self._lookups: dict[int, Future[str]] = {}
        self._lock = threading.Lock()

    def of(self, building_ids: Sequence[int | None]) -> list[str | None]:
        """Name each building. A record without one gets no name."""
        distinct_ids = [building_id for building_id in dict.fromkeys(building_ids) if building_id is not None]
        lookups = [self._start_lookup(building_id) for building_id in distinct_ids]
        names: dict[int | None, str] = {}
        for building_id, lookup in zip(distinct_ids, lookups, strict=True):
            names[building_id] = lookup.result()
        return list(map(names.get, building_ids))

    def _start_lookup(self, building_id: int) -> Future[str]:
        with self._lock:
            lookup = self._lookups.get(building_id)
            if lookup is None or _has_failed(lookup):
                lookup = self._threads.submit(self._look_up, building_id)
                self._lookups[building_id] = lookup
            return lookup

    def _look_up(self, building_id: int) -> str:
        try:
            return self._share_or_fetch(building_id)
        except AirflowFailException:
            raise
        except AirflowException as error:
            name = self._destination.stored_name(building_id)
            if name is None:
                raise AirflowException(f"The name of building {building_id} is not known: {error}") from None
            log.warning("Building %s keeps its stored name: %s", building_id, error)
            return name

    def _share_or_fetch(self, building_id: int) -> str:
        if self._run.key is None:
            return self._hook.get_newbuilding_name(building_id)
        shared = SharedValue("name", self._hook.token_key, self._run.key, building_id)
        with shared.locked(LOCK_TIMEOUT_SECONDS):
            name: str | None = shared.get(str)
            if name is None:
                name = self._hook.get_newbuilding_name(building_id)
                shared.set(name)
        return name


def _has_failed(lookup: Future[str]) -> bool:
    return lookup.done() and lookup.exception() is not None
