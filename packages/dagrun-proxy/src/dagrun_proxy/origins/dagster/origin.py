"""The origin's side of the contract."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    PartitionRange,
    Problem,
    RunState,
    Subscription,
)
from dagrun_proxy.origins.dagster.api import DagsterApi
from dagrun_proxy.origins.dagster.followed import Followed
from dagrun_proxy.origins.dagster.listing import list_runs
from dagrun_proxy.origins.dagster.meaning import Interpreter, Meaning
from dagrun_proxy.origins.dagster.runs import UNFINISHED, Run
from dagrun_proxy.origins.dagster.workspace import Workspace
from dagrun_proxy.origins.named_dates import LONGEST_LEAD, UnreadableError, refuse_interval_end
from dagrun_proxy.origins.shared import Answer, SchedulerOrigin, subscriptions_of, within

# Dagster's time filters leave out their bounds, and some of its databases keep only whole seconds.
_MARGIN = timedelta(seconds=2)


class DagsterOrigin(SchedulerOrigin):
    """Reads whole runs of Dagster jobs. `origin_options` may have `location`, `key_format` and `timezone`."""

    def __init__(self, conn_id: str) -> None:
        self._api = DagsterApi(conn_id)
        # Watching meets the same runs every few seconds, and only their states change.
        self._last_meanings: dict[tuple[Followed, str], Meaning] = {}

    @staticmethod
    def validate_subscription(subscription: Subscription) -> None:
        refuse_interval_end(subscription)
        Followed.by(subscription)

    def close(self) -> None:
        self._api.close()

    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
        workspace = Workspace(self._api)
        for subscription in subscriptions:
            try:
                _check(Followed.by(subscription), workspace)
            except UnreadableError as error:
                yield Problem("source", subscription.alias, str(error))

    def paused_jobs(self, subscriptions: Sequence[Subscription]) -> set[str]:
        workspace = Workspace(self._api)
        return {each.origin_job_id for each in subscriptions if workspace.is_paused(Followed.by(each))}

    def fetch_changes(self, request: FetchRunsRequest) -> Answer:
        window = request.window
        # No upper bound on the update: a tag that is added after a run has ended moves that time.
        changed: dict[str, object] = {"updatedAfter": (window.start - _MARGIN).timestamp()}
        if window.end:
            changed["createdBefore"] = (window.end + _MARGIN).timestamp()
        # A filter takes one job at most. For several, every job's runs are listed and the others are dropped.
        jobs = {subscription.origin_job_id for subscription in request.subscriptions}
        of_job = {"pipelineName": jobs.pop()} if len(jobs) == 1 else {}

        runs = []
        for run in list_runs(self._api, [{"statuses": UNFINISHED, **of_job}, changed | of_job], request.page_size):
            if run.state is RunState.UNFINISHED or run.ended_at in window or run.updated_at in window:
                runs.append(run)
        return self._answer(request.subscriptions, runs, request.page_size)

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Answer:
        launches: dict[str, list[datetime]] = defaultdict(list)
        for each in ranges:
            lead = _MARGIN if each.subscription.partition_by == "run_after" else LONGEST_LEAD
            launches[each.subscription.origin_job_id].append(each.first - lead)
        filters = [{"pipelineName": job, "createdAfter": min(times).timestamp()} for job, times in launches.items()]
        runs = list_runs(self._api, filters, page_size)
        return within(ranges, self._answer(subscriptions_of(ranges), runs, page_size))

    def _answer(self, subscriptions: Iterable[Subscription], runs: Iterable[Run], page_size: int) -> Answer:
        followers = [(subscription, Followed.by(subscription)) for subscription in subscriptions]
        runs_of = _runs_by_followed({followed for _, followed in followers}, runs)
        known = self._last_meanings
        new = [run for followed, own in runs_of.items() for run in own if (followed, run.run_id) not in known]
        interpreter = Interpreter(self._api, new, page_size)

        self._last_meanings = {}
        for subscription, followed in followers:
            events: list[ExternalRunEvent] = []
            try:
                for run in runs_of[followed]:
                    meaning = known.get((followed, run.run_id)) or interpreter.meaning_of(run, followed)
                    self._last_meanings[followed, run.run_id] = meaning
                    events += self._events(subscription, run, meaning)
            except UnreadableError as error:
                yield Problem("source", subscription.alias, str(error))
            else:
                yield from events

    def _events(self, subscription: Subscription, run: Run, meaning: Meaning) -> Iterator[ExternalRunEvent]:
        # Today's retry of yesterday's run is still yesterday's run.
        first = meaning.first_attempt
        for partition in meaning.partitions:
            yield ExternalRunEvent(
                origin="dagster",
                subscription_alias=subscription.alias,
                origin_job_id=subscription.origin_job_id,
                source_run_id=run.run_id,
                logical_date=partition.date,
                observed_at=run.ended_at,
                metadata={"partition_key": partition.key, "location": run.location},
                state=run.state,
                run_type=(first or run).run_type,
                url=f"{self._api.ui_url}/runs/{run.run_id}",
                run_after=first.created_at if first else None,
            )


def _runs_by_followed(wanted: Iterable[Followed], runs: Iterable[Run]) -> dict[Followed, list[Run]]:
    by_job = defaultdict(list)
    for run in runs:
        by_job[run.job_name].append(run)
    return {each: [run for run in by_job[each.job] if each.location in (None, run.location)] for each in wanted}


def _check(followed: Followed, workspace: Workspace) -> None:
    workspace.require(followed)
    if followed.key_format is None:
        return
    keys = workspace.keys_of(followed)
    if keys and not any(followed.wants(key) and followed.date_of(key) for key in keys):
        raise UnreadableError(
            f"origin_options.key_format {followed.key_format!r} fits no partition key of {followed.job!r}, "
            f"whose last is {keys[-1]!r}."
        )
