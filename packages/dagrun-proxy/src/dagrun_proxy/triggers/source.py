"""Ask the source every few seconds whether anything is new."""

import asyncio
import dataclasses
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.sides import Sides, connect
from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.engine.watch import Sighting, first_change, glance
from dagrun_proxy.models import MissingDAGRunPolicy, Subscription
from dagrun_proxy.origins.registry import import_path

T = TypeVar("T")

_LONGEST_PAUSE = timedelta(minutes=1)
# The source is left alone for this many times as long as it took to answer.
_REST_FACTOR = 4


class _Watch(msgspec.Struct):
    """The trigger's arguments. They are stored in Airflow's database, so they name connections and hold no secret."""

    conn_id: str
    origin: str
    subscriptions: list[dict[str, Any]]
    page_size: int
    known: list[Sighting]
    until: datetime
    every_seconds: float


class SourceChangedTrigger(BaseTrigger):
    """Fire when a followed partition's state differs from the known one, or at a set time."""

    def __init__(self, watch: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.watch = watch

    @classmethod
    def of(
        cls,
        settings: Settings,
        watched: Sequence[Subscription],
        known: Sequence[Sighting],
        until: datetime,
        every_seconds: float,
    ) -> "SourceChangedTrigger":
        subscriptions = []
        for subscription in watched:
            what_to_read = dataclasses.replace(subscription, metadata={}, missing_dagrun_policy=MissingDAGRunPolicy())
            subscriptions.append(msgspec.to_builtins(what_to_read))
        origin = import_path(settings.origin)
        watch = _Watch(settings.conn_id, origin, subscriptions, settings.page_size, list(known), until, every_seconds)
        return cls(msgspec.json.encode(watch).decode())

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"watch": self.watch}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        with ExitStack() as stack:
            poller = await _in_a_thread(_Poller, self.watch, stack)
            change = await _in_a_thread(poller.poll)
            while change is None and poller.seconds_left() > 0:
                await asyncio.sleep(min(poller.pause, poller.seconds_left()))
                if poller.seconds_left() > 0:
                    change = await _in_a_thread(poller.poll)
        yield TriggerEvent(change or "nothing is new")  # type: ignore[no-untyped-call]


async def _in_a_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Origins block, and other tasks' triggers share this loop.

    Not `asyncio.to_thread`: on Airflow 3.1, reading a connection from such a thread crashes the whole triggerer.
    So does a cancellation that reaches such a read, which the shield prevents.
    """
    return await asyncio.shield(sync_to_async(work, thread_sensitive=False)(*arguments))


class _Poller:
    """`pause` is how long to wait before the next poll."""

    def __init__(self, arguments: str, stack: ExitStack) -> None:
        self._watch = watch = msgspec.json.decode(arguments, type=_Watch)
        subscriptions = parse_subscriptions(watch.subscriptions) if watch.subscriptions else ()
        settings = Settings(watch.conn_id, "", watch.origin, subscriptions, page_size=watch.page_size)
        self._sides: Sides = stack.enter_context(connect(settings))
        self._resting_until: dict[str, datetime] = {}
        self.pause = watch.every_seconds

    def seconds_left(self) -> float:
        return (self._watch.until - datetime.now(UTC)).total_seconds()

    def poll(self) -> str | None:
        """Return what has changed, in words. `None` if nothing has."""
        subscriptions = self._sides.settings.by_alias
        now = datetime.now(UTC)
        resting = {alias for alias, until in self._resting_until.items() if until > now}
        began = time.monotonic()
        seen = glance(self._sides, leave_out=resting)
        took = time.monotonic() - began

        if not seen.unread:
            self._set_pause(_REST_FACTOR * took)
        elif seen.unread | resting == subscriptions.keys():
            self._set_pause(2 * self.pause)
        else:
            # A failing request is retried for seconds, which the other aliases should not wait for at every poll.
            self._resting_until |= dict.fromkeys(seen.unread, now + _LONGEST_PAUSE)

        change = first_change(self._watch.known, seen.sightings, subscriptions)
        if change is None:
            return None
        alias, partition = change
        return f"{alias} changed at {partition.isoformat()}"

    def _set_pause(self, seconds: float) -> None:
        self.pause = max(self._watch.every_seconds, min(seconds, _LONGEST_PAUSE.total_seconds()))
