"""Tell whether anything at the source is new, by comparing two glances at its last few minutes."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from dagrun_proxy.engine.plan.table import best_state
from dagrun_proxy.engine.sides import Sides
from dagrun_proxy.engine.window import SETTLING_TIME
from dagrun_proxy.models import ObservationWindow, RunState, Subscription


class Sighting(NamedTuple):
    """One source run, as little of it as a comparison needs."""

    alias: str
    partition: datetime
    run_id: str
    state: RunState


class Glance(NamedTuple):
    """`unread` are the aliases of which nothing could be read."""

    sightings: list[Sighting]
    unread: set[str]


def glance(sides: Sides, leave_out: Container[str]) -> Glance:
    """Read the runs that are unfinished, or that changed in the last few minutes."""
    subscriptions = sides.settings.by_alias
    recently = ObservationWindow(datetime.now(UTC) - SETTLING_TIME, None)
    reading = sides.source.read({alias: recently for alias in subscriptions if alias not in leave_out})
    sightings = []
    for alias, partitions in reading.runs.items():
        for partition, runs in partitions.items():
            counted = filter(subscriptions[alias].counts, runs)
            sightings += [Sighting(alias, partition, run.source_run_id, run.state) for run in counted]
    return Glance(sightings, reading.unread_aliases)


def first_change(
    known: Iterable[Sighting], seen: Iterable[Sighting], subscriptions: Mapping[str, Subscription]
) -> tuple[str, datetime] | None:
    """Return the alias and date of a partition whose state is no longer the known one, if there is any."""
    known_runs = _states_by_partition(known)
    for (alias, partition), runs in _states_by_partition(seen).items():
        before = known_runs.get((alias, partition), {})
        after = before | runs  # a run that has only grown too old for a glance is as it was
        if after == before:
            continue
        if not before or subscriptions[alias].newest_run_decides:
            return alias, partition
        if best_state(after.values()) != best_state(before.values()):
            return alias, partition
    return None


def _states_by_partition(sightings: Iterable[Sighting]) -> dict[tuple[str, datetime], dict[str, RunState]]:
    partitions: dict[tuple[str, datetime], dict[str, RunState]] = defaultdict(dict)
    for sighting in sightings:
        runs = partitions[sighting.alias, sighting.partition]
        # In a table without run ids, all the attempts at a date have the same one.
        earlier_attempt = runs.get(sighting.run_id, sighting.state)
        runs[sighting.run_id] = best_state([earlier_attempt, sighting.state])
    return partitions
