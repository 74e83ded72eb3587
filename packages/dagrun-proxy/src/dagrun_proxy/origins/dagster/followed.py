"""What a subscription follows at a Dagster source, and how it reads partition keys as dates."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from zoneinfo import ZoneInfo

from dagrun_proxy import _values as values
from dagrun_proxy.models import Subscription
from dagrun_proxy.origins.named_dates import UnreadableError, in_utc

DIMENSION_SEPARATOR = "|"
# Dagster's own formats for days and hours, then ISO 8601.
_USUAL_FORMATS = ("%Y-%m-%d", "%Y-%m-%d-%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S")
_JOB_NAME = re.compile(r"\w+")
_YEAR = re.compile("%[Yy]")
_TIME_OF_DAY = re.compile("%[HIX]")


@dataclass(frozen=True)
class Followed:
    job: str
    location: str | None = None
    key_format: str | None = None
    timezone: ZoneInfo | None = None

    @classmethod
    def by(cls, subscription: Subscription) -> Self:
        """Read a subscription, or raise a `ValueError` that names the setting at fault."""
        if not _JOB_NAME.fullmatch(subscription.origin_job_id):
            raise ValueError(f"origin_job_id must be a Dagster job's name, not {subscription.origin_job_id!r}")
        readers = {"location": values.text, "key_format": _key_format, "timezone": values.time_zone}
        given = values.fields(subscription.origin_options, "origin_options", readers)
        options = {key: readers[key](value, f"origin_options.{key}") for key, value in given.items()}
        return cls(subscription.origin_job_id, **options)  # type: ignore[arg-type]

    def wants(self, key: str) -> bool:
        """Tell whether a key lies in the slice that `key_format` names, such as the `eu` of `%Y-%m-%d|eu`."""
        if self.key_format is None:
            return True
        parts = zip(self.key_format.split(DIMENSION_SEPARATOR), key.split(DIMENSION_SEPARATOR), strict=False)
        return all("%" in wanted or wanted == part for wanted, part in parts)

    def date_of(self, key: str) -> datetime | None:
        """Return the moment at which a partition starts. `None` if its key is no date."""
        if self.key_format:
            return self._parse(key, self.key_format)
        parts = key.split(DIMENSION_SEPARATOR)
        for part in parts:
            for pattern in _USUAL_FORMATS:
                date = self._parse(part, pattern)
                if date and len(parts) > 1:
                    raise UnreadableError(
                        f"the partition key {key!r} has several dimensions, and one of a date's keys cannot stand "
                        f"for all. Choose one with origin_options.key_format, such as {key.replace(part, pattern)!r}."
                    )
                if date:
                    return date
        return None

    def _parse(self, key: str, pattern: str) -> datetime | None:
        for each in (pattern, _with_offset(pattern)):
            with suppress(ValueError):
                moment = datetime.strptime(key, each)  # noqa: DTZ007 (the zone is added next)
                return in_utc(moment, self.timezone, is_bare_date=not _TIME_OF_DAY.search(pattern))
        return None


def _with_offset(pattern: str) -> str:
    """In the hour that daylight saving repeats, Dagster adds the offset from UTC to the second key."""
    parts = []
    for part in pattern.split(DIMENSION_SEPARATOR):
        lacks_offset = _TIME_OF_DAY.search(part) and "%z" not in part
        parts.append(f"{part}%z" if lacks_offset else part)
    return DIMENSION_SEPARATOR.join(parts)


def _key_format(value: object, name: str) -> str:
    pattern = values.text(value, name)
    with suppress(ValueError, re.error):
        datetime.strptime(datetime.now(UTC).strftime(pattern), pattern)  # noqa: DTZ007 (only a trial)
        if _YEAR.search(pattern):
            return pattern
    raise ValueError(f"{name} must be a strptime pattern with a year, such as '%Y-%m-%d|eu', not {value!r}")
