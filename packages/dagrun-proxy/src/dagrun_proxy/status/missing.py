"""Why nothing is on record for a date, judged by the partitions around it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_high
from zoneinfo import ZoneInfo

import pendulum

from dagrun_proxy.status.cells import Attention
from dagrun_proxy.status.stored import Notice

_DAY = timedelta(days=1)
_WEEK = timedelta(weeks=1)
_ENOUGH_FOR_A_PATTERN = 3
# One zone for each of the commonest calendars of daylight saving.
_CHANGING_ZONES = ("Europe/Berlin", "America/New_York", "Australia/Sydney", "Pacific/Auckland", "America/Santiago")
_ASK_THE_SOURCE = "`dagrun-proxy status` asks the source."


def why_missing(date: datetime, known: Sequence[datetime]) -> Notice:
    """`known` are the partitions nearest to `date`, in order."""
    if not known:
        return Notice(f"No partition of this alias is on record yet. {_ASK_THE_SOURCE}", Attention.WARNING)
    if offset := _offset_from_pattern(date, known):
        return Notice(
            f"Upstream does not seem to produce this date: it lies {in_words(offset)} after upstream's usual time, "
            "and a sensor needs an exact match. Line the two up with `execution_delta`, "
            "or with `execution_date_fn=dagrun_proxy.dates.latest(...)`."
        )
    if date > known[-1]:
        return Notice("No upstream run is on record for this date yet, nor for any later one.", Attention.NONE)
    if date < known[0]:
        return Notice(
            "This date is before every partition on record. If it succeeded upstream, `dagrun-proxy sync` delivers it."
        )
    return Notice(
        "No upstream run is on record for this date, though there are earlier and later ones. "
        f"Upstream left it out, or the collector has no note of its run. {_ASK_THE_SOURCE}"
    )


def in_words(span: timedelta) -> str:
    if span < timedelta(seconds=1):
        return f"{span.microseconds:,} microseconds"
    return pendulum.duration(days=span.days, seconds=span.seconds).in_words("en")


def _offset_from_pattern(date: datetime, known: Sequence[datetime]) -> timedelta | None:
    """If most partitions keep a beat that `date` is off, return how long after a beat it lies."""
    if len(known) < _ENOUGH_FOR_A_PATTERN:
        return None
    beat = median_high(later - earlier for earlier, later in pairwise(known))
    if beat > _DAY:
        # Months differ in length, and runs get left out, but the weekday or the time of day holds.
        beat = _DAY if beat % _WEEK else _WEEK
    offsets = Counter((date - partition) % beat for partition in known)
    [(offset, count)] = offsets.most_common(1)
    if timedelta(0) in offsets or count <= len(known) / 2:
        return None
    return None if _is_moved_by_daylight_saving(date, known, beat) else offset


def _is_moved_by_daylight_saving(date: datetime, known: Sequence[datetime], beat: timedelta) -> bool:
    """Tell whether `date` keeps its nearest partition's beat on some local clock, though not in UTC."""
    nearest = min(known, key=lambda partition: abs(date - partition))
    gaps = [_clock(date, zone) - _clock(nearest, zone) for zone in _CHANGING_ZONES]
    return any(gap % beat == timedelta(0) for gap in gaps)


def _clock(moment: datetime, zone: str) -> datetime:
    return moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
