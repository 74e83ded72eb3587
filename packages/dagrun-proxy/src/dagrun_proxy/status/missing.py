"""Why nothing is on record for a date, judged by the partitions around it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_high

import pendulum

from dagrun_proxy.status.cells import Attention
from dagrun_proxy.status.stored import Notice

_DAY = timedelta(days=1)
_WEEK = timedelta(weeks=1)
_ENOUGH_FOR_A_PATTERN = 3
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
    return offset
