"""What a collector task remembers about each alias, and the form in which people see and edit it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from dagrun_proxy._values import parse_time
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.models import Subscription

DISTRUST_TIME = timedelta(hours=1)
"""Two files with one DAG id take turns being that DAG, so a DAG seen without our tag is refused for this long."""

_EXAMPLE = '{"marks": [{"alias": "orders", "mark": "2026-01-31T00:00:00Z"}]}'
_OPTIONAL_TIMES = ("checked", "resynced", "announce_from", "untagged")


@dataclass(frozen=True)
class Entry:
    """One alias's entry.

    Attributes:
        mark: The time up to which the alias is fully delivered.
        settings: A digest of the subscription, to notice an edit.
        checked: When its job and its proxy were last found in order.
        resynced: When its recent past was last compared. `None` until the first time under these settings.
        announce_from: When its `asset` was first seen.
        untagged: When its DAG was last seen without our tag.
    """

    mark: datetime
    settings: str | None = None
    checked: datetime | None = None
    resynced: datetime | None = None
    announce_from: datetime | None = None
    untagged: datetime | None = None

    def following(self, subscription: Subscription, settings: Settings, first_seen: datetime) -> "Entry":
        """Return this entry as it stands under the subscription's present settings."""
        digest = _digest(subscription, settings)
        if digest == self.settings:
            return replace(self, announce_from=self._announce_from(subscription, first_seen))
        edited = Entry(self.mark, digest, untagged=self.untagged)
        if self.announce_from:
            # An edit delivers old successes again, under new dates. They are not news.
            edited = replace(edited, announce_from=max(self.announce_from, self.mark))
        return edited.following(subscription, settings, first_seen)

    def _announce_from(self, subscription: Subscription, first_seen: datetime) -> datetime | None:
        if not subscription.asset:
            return None
        return self.announce_from or first_seen


Marks = Mapping[str, Entry]


def distrusted_aliases(marks: Marks, now: datetime) -> set[str]:
    return {alias for alias, entry in marks.items() if entry.untagged and now - entry.untagged < DISTRUST_TIME}


def announcement_starts(marks: Marks) -> dict[str, datetime]:
    return {alias: entry.announce_from for alias, entry in marks.items() if entry.announce_from}


def not_announced_since(marks: Marks) -> dict[str, datetime]:
    """For a load of history, which must announce only the successes that the collector has yet to read."""
    return {alias: max(start, marks[alias].mark) for alias, start in announcement_starts(marks).items()}


def parse_marks(text: str | None, key: str) -> dict[str, Entry]:
    """Read the value of the Variable `key`."""
    if not text:
        return {}
    try:
        return {stored["alias"].strip(): _parse_entry(stored) for stored in json.loads(text)["marks"]}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"the Variable {key!r} must look like {_EXAMPLE} ({error!r}). Correct it, or delete it to start afresh"
        ) from None


def format_marks(marks: Marks) -> str:
    """No alias is a JSON key, because Airflow's UI hides what stands under a key such as "proxy" or "token"."""
    entries = []
    for alias, entry in sorted(marks.items()):
        known = {name: value for name, value in vars(entry).items() if value is not None}
        entries.append({"alias": alias, **known})
    return json.dumps({"marks": entries}, default=datetime.isoformat)


def _parse_entry(stored: Mapping[str, Any]) -> Entry:
    times = {name: parse_time(stored[name]) for name in _OPTIONAL_TIMES if stored.get(name)}
    return Entry(parse_time(stored["mark"]), stored.get("settings"), **times)


def _digest(subscription: Subscription, settings: Settings) -> str:
    """Cover every setting that can change what the target should hold."""
    collector = (settings.conn_id, settings.target_conn_id, settings.origin_name, settings.withdraw, settings.resync)
    text = repr((collector, replace(subscription, metadata={}, asset=None)))
    return hashlib.sha256(text.encode()).hexdigest()[:12]
