"""Buildings' names, each fetched once for a DAG run on a host."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

from .state import SharedValue

LOCK_TIMEOUT_SECONDS = 60.0


class Names:
    """One cabinet's names.

    Args:
        fetch: Asks Cian for a name.
        pool: Runs the lookups, so that their waits overlap.
        shared_key: Tasks with the same key share names. With ``None`` they last as long as this object.
    """

    def __init__(self, fetch: Callable[[int], str], pool: Executor, shared_key: object) -> None:
        self._fetch, self._pool, self._shared_key = fetch, pool, shared_key
        self._lookups: dict[int, Future[str]] = {}
        self._lock = threading.Lock()

    def of(self, building_ids: Sequence[int | None]) -> list[str | None]:
        """Name each building. A record without one gets no name."""
        with self._lock:
            lookups = {key: self._lookup(key) for key in dict.fromkeys(building_ids) if key is not None}
        names: dict[int | None, str] = {key: lookup.result() for key, lookup in lookups.items()}
        return list(map(names.get, building_ids))

    def _lookup(self, building_id: int) -> Future[str]:
        lookup = self._lookups.get(building_id)
        if lookup is None or (lookup.done() and lookup.exception()):
            lookup = self._lookups[building_id] = self._pool.submit(self._share_or_fetch, building_id)
        return lookup

    def _share_or_fetch(self, building_id: int) -> str:
        if self._shared_key is None:
            return self._fetch(building_id)
        shared = SharedValue("name", self._shared_key, building_id)
        with shared.locked(LOCK_TIMEOUT_SECONDS):
            name: str | None = shared.get(str)
            if name is None:
                name = self._fetch(building_id)
                shared.set(name)
        return name
