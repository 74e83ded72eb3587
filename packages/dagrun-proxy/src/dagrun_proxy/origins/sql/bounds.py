"""Express a span of time in a column's own terms, so that the database can use an index."""

from datetime import date, datetime, timedelta
from numbers import Number

from dagrun_proxy.models import Span
from dagrun_proxy.origins.sql.column import UNIX_SECONDS, Column

Bounds = tuple[object, object]

# Text and numbers that begin with a day in one of these formats sort by time.
_SORTABLE_DAYS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d")


def bounds_for(column: Column, sample: object, span: Span) -> Bounds | None:
    """Return bounds that take in at least `span`. `None` if the column's values do not sort by time."""
    first, last = span
    if sample is None:
        return None
    if isinstance(sample, datetime) and sample.tzinfo:
        return span
    if column.format == UNIX_SECONDS or (isinstance(sample, Number) and not column.format):
        # This raises for milliseconds and for a number without a format, which would silently match nothing.
        column.time(sample)
    if column.format == UNIX_SECONDS:
        if isinstance(sample, str):
            return None
        return first.timestamp(), last.timestamp()

    # Whole days, with room for any UTC offset: wall-clock times and their spellings sort only roughly.
    first_day = (first - timedelta(days=1)).date()
    last_day = (last + timedelta(days=2)).date()
    if isinstance(sample, date):
        return first_day, last_day
    return _spelt_days(column, sample, first_day, last_day)


def _spelt_days(column: Column, sample: object, first_day: date, last_day: date) -> Bounds | None:
    for day_format in _SORTABLE_DAYS:
        fits_column = column.format is None or column.format.startswith(day_format)
        if not (fits_column and _begins_with_day(str(sample), day_format)):
            continue
        first, last = first_day.strftime(day_format), last_day.strftime(day_format)
        if isinstance(sample, str):
            return first, last
        digits = len(str(sample))
        return int(first.ljust(digits, "0")), int(last.ljust(digits, "0"))
    return None


def _begins_with_day(text: str, day_format: str) -> bool:
    beginning = text[: len(date.max.strftime(day_format))]
    try:
        day = datetime.strptime(beginning, day_format)  # noqa: DTZ007 (only the spelling matters)
    except ValueError:
        return False
    return day.strftime(day_format) == beginning
