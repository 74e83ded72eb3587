"""Give a rerun of a past date the interval that its DAG's schedule has at that date.

Such a run may carry the interval of the moment of its trigger. Moving that to the logical date gives the right start,
but on an uneven schedule, such as weekdays or months, it gives the end of another partition.
"""

import re
from dataclasses import replace
from typing import Any

import msgspec

from dagrun_proxy._schedule import Schedule, parse_schedule
from dagrun_proxy.hooks.airflow_api import AirflowApiHook, dag_path
from dagrun_proxy.hooks.permissions import READ_DAGS
from dagrun_proxy.models import ExternalRunEvent, utc

_ZONE_NAME = re.compile(r"(?:\w+\(')?([\w/+-]+)")  # Airflow 2 writes Timezone('Europe/Berlin')


class _Details(msgspec.Struct):
    timezone: str | None = None
    timetable_summary: str | None = None
    schedule_interval: dict[str, Any] | None = None  # Airflow 2


class RerunIntervals:
    def __init__(self, hook: AirflowApiHook) -> None:
        self._hook = hook
        self._schedules: dict[str, Schedule | None] = {}

    def corrected(self, event: ExternalRunEvent) -> ExternalRunEvent:
        date, start, end = event.logical_date, event.data_interval_start, event.data_interval_end
        if not (date and start and end and date < start < end):
            return event
        schedule = self._schedule_of(event.origin_job_id)
        # A timetable may have a time zone of its own, so the schedule must first explain the interval that was given.
        if schedule is None or schedule.interval_from(utc(start)) != (start, end) or not schedule.holds(utc(date)):
            return event
        _, right_end = schedule.interval_from(utc(date))
        return replace(event, data_interval_start=date, data_interval_end=right_end)

    def _schedule_of(self, dag_id: str) -> Schedule | None:
        if dag_id not in self._schedules:
            details = self._hook.request("GET", f"{dag_path(dag_id)}/details", into=_Details, needs=READ_DAGS)
            self._schedules[dag_id] = _cron_in(details)
        return self._schedules[dag_id]


def _cron_in(details: _Details) -> Schedule | None:
    cron = details.timetable_summary or (details.schedule_interval or {}).get("value")
    zone = _ZONE_NAME.match(details.timezone or "UTC")
    try:
        return parse_schedule(cron, zone and zone[1])
    except ValueError:
        return None  # not a cron schedule
