"""The origin's side of the contract."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from dagrun_proxy.models import (
    END_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    PartitionRange,
    Problem,
    Span,
    Subscription,
)
from dagrun_proxy.origins.named_dates import LONGEST_LEAD, UnreadableError, refuse_interval_end
from dagrun_proxy.origins.prefect.api import PrefectApi
from dagrun_proxy.origins.prefect.catalogue import Catalogue, Deployment
from dagrun_proxy.origins.prefect.followed import Followed
from dagrun_proxy.origins.prefect.runs import FlowRun, RunReader
from dagrun_proxy.origins.shared import Answer, SchedulerOrigin, subscriptions_of, within


class PrefectOrigin(SchedulerOrigin):
    """Reads a deployment's or a flow's runs. `origin_options` may have `date_parameter`, `timezone`, `parameters`."""

    def __init__(self, conn_id: str) -> None:
        self._api = PrefectApi(conn_id)
        self._catalogue = Catalogue(self._api)

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        refuse_interval_end(subscription)
        Followed.by(subscription)

    def close(self) -> None:
        self._api.close()

    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        jobs = self._catalogue.jobs({Followed.by(each).flow for each in subscriptions})
        for subscription in subscriptions:
            followed = Followed.by(subscription)
            if followed.flow not in jobs:
                yield Problem("source", subscription.alias, self._api.not_found("flow", followed.flow, jobs))
            elif followed.job not in jobs:
                yield Problem("source", subscription.alias, self._api.not_found("deployment", followed.job, jobs))
            elif reason := _unknown_parameter(followed, jobs[followed.job]):
                yield Problem("source", subscription.alias, reason)

    def paused_jobs(self, subscriptions: Sequence[Subscription]) -> set[str]:
        jobs = self._catalogue.jobs({Followed.by(each).flow for each in subscriptions})
        paused = {job for job, deployments in jobs.items() if {each.is_paused for each in deployments} == {True}}
        return {each.origin_job_id for each in subscriptions if Followed.by(each).job in paused}

    def fetch_changes(self, request: FetchRunsRequest) -> Answer:
        runs = self._reader(request.subscriptions, request.page_size).changes(request.window)
        return self._answer(request.subscriptions, runs)

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Answer:
        subscriptions = subscriptions_of(ranges)
        runs = self._reader(subscriptions, page_size).due_in(map(_due_times_of, ranges))
        return within(ranges, self._answer(subscriptions, runs))

    def _reader(self, subscriptions: Iterable[Subscription], page_size: int) -> RunReader:
        followed = [Followed.by(subscription) for subscription in subscriptions]
        deployments = {each.deployment for each in followed}
        if "" in deployments:  # one subscription wants all of its flow's runs
            deployments = set()
        return RunReader(self._api, {each.flow for each in followed}, deployments, page_size)

    def _answer(self, subscriptions: Iterable[Subscription], runs: Collection[FlowRun]) -> Answer:
        runs_by_job = self._catalogue.runs_by_job(runs)
        for subscription in subscriptions:
            followed = Followed.by(subscription)
            own = filter(followed.wants, runs_by_job.get(followed.job, ()))
            try:
                events = [self._event(subscription, run, followed.date_of(run)) for run in own]
            except UnreadableError as error:
                yield Problem("source", subscription.alias, str(error))
            else:
                yield from events

    def _event(self, subscription: Subscription, run: FlowRun, date: datetime | None) -> ExternalRunEvent:
        return ExternalRunEvent(
            origin="prefect",
            subscription_alias=subscription.alias,
            origin_job_id=subscription.origin_job_id,
            source_run_id=run.id,
            logical_date=date,
            observed_at=run.ended_at,
            metadata={"flow_run_name": run.name, "state_name": run.state_name},
            state=run.state,
            run_type=run.run_type,
            url=f"{self._api.ui_url}/runs/flow-run/{run.id}",
            run_after=run.expected_start_time,
        )


def _due_times_of(partitions: PartitionRange) -> Span:
    """Return the expected start times that these partitions' runs can have."""
    if partitions.subscription.partition_by == "run_after":
        return partitions.run_after_span
    if Followed.by(partitions.subscription).date_parameter:
        return partitions.first - LONGEST_LEAD, END_OF_TIME
    return partitions.first, partitions.last


def _unknown_parameter(followed: Followed, deployments: Iterable[Deployment]) -> str | None:
    """Name a parameter that the flow does not take. Only a deployment can tell which it takes."""
    known = {name for deployment in deployments for name in deployment.parameter_names}
    for name in filter(None, [followed.date_parameter, *followed.parameters]):
        if known and name not in known:
            return f"{followed.job!r} has no parameter {name!r}; it has {', '.join(sorted(known))}."
    return None
