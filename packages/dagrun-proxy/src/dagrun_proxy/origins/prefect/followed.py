"""What a subscription follows at a Prefect source, and which date it gives a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

from dagrun_proxy import _values as values
from dagrun_proxy.models import Subscription, utc
from dagrun_proxy.origins.named_dates import in_utc
from dagrun_proxy.origins.prefect.runs import FlowRun

_OPTIONS = ("date_parameter", "timezone", "parameters")


@dataclass(frozen=True)
class Followed:
    """`deployment` is empty for a subscription to all of a flow's runs."""

    flow: str
    deployment: str
    date_parameter: str | None
    timezone: ZoneInfo | None
    parameters: Mapping[str, Any]

    @classmethod
    def by(cls, subscription: Subscription) -> Self:
        """Read a subscription, or raise a `ValueError` that names the setting at fault."""
        names = [name.strip() for name in subscription.origin_job_id.split("/")]
        if len(names) > 2 or not all(names):
            raise ValueError(f"origin_job_id must be 'flow/deployment' or 'flow', not {subscription.origin_job_id!r}")

        given = values.fields(subscription.origin_options, "origin_options", _OPTIONS)
        date_parameter = timezone = None
        if "date_parameter" in given:
            date_parameter = values.text(given["date_parameter"], "origin_options.date_parameter")
        if "timezone" in given:
            timezone = values.time_zone(given["timezone"], "origin_options.timezone")
        if timezone and not date_parameter:
            raise ValueError("origin_options.timezone is the time zone of date_parameter, which is not set")
        parameters = values.json_object(given.get("parameters"), "origin_options.parameters")
        return cls(names[0], "".join(names[1:]), date_parameter, timezone, parameters)

    @property
    def job(self) -> str:
        return f"{self.flow}/{self.deployment}" if self.deployment else self.flow

    def wants(self, run: FlowRun) -> bool:
        has_parameters = all(run.parameters.get(name) == value for name, value in self.parameters.items())
        return has_parameters and not run.is_only_planned

    def date_of(self, run: FlowRun) -> datetime | None:
        """Return the date in the run's parameter, or else the schedule's tick. Other runs have no date."""
        if self.date_parameter is None:
            return utc(run.expected_start_time) if run.run_type == "scheduled" else None
        text = str(run.parameters.get(self.date_parameter)).strip()
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        return in_utc(moment, self.timezone, is_bare_date=len(text) <= len("2026-03-01"))
