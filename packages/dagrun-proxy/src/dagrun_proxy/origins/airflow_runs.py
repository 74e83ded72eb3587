"""Turn an Airflow source's DAG runs into events."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, TypeVar

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import (
    BEGINNING_OF_TIME,
    END_OF_TIME,
    ExternalRunEvent,
    FetchRunsRequest,
    RunState,
    Subscription,
)
from dagrun_proxy.paging import TICK, Listing

Row = TypeVar("Row")

EVER = [(BEGINNING_OF_TIME, END_OF_TIME)]
FINISHED_TASK = ["success", "failed", "upstream_failed", "skipped"]


def dag_ids(subscriptions: Iterable[Subscription]) -> set[str]:
    return {subscription.origin_job_id for subscription in subscriptions}


def state_of(states: Collection[str | None]) -> RunState:
    """Return the state of a run, or of all the indexes of a task."""
    if not all(state in FINISHED_TASK for state in states):
        return RunState.UNFINISHED
    return RunState.SUCCESS if all(state == "success" for state in states) else RunState.FAILED


def finished_in(
    request: FetchRunsRequest, listing: Callable[..., Listing[Row]], finished: list[str], **filters: Any
) -> list[Row]:
    """List the runs or tasks that ended in the window, and those given a new state by hand in it.

    The second kind keeps its old end date, and the call that finds it takes no `filters`: it covers every DAG.
    """
    first, last = request.window.start, (request.window.end or END_OF_TIME) - TICK
    ended = listing("end_date", dag_ids=dag_ids(request.subscriptions), **filters)
    marked = listing(
        "logical_date", state=finished, updated_at_gte=first, updated_at_lte=last, end_date_lte=first - TICK
    )
    return ended.read([(first, last)], request.page_size) + marked.read(EVER, request.page_size)


def run_events(
    hook: AirflowApiHook, subscriptions: Iterable[Subscription], runs: Iterable[Run]
) -> Iterator[ExternalRunEvent]:
    """Yield each run once for each subscription that follows its DAG."""
    followers = defaultdict(list)
    for subscription in subscriptions:
        followers[subscription.origin_job_id].append(subscription.alias)
    now = datetime.now(UTC)
    # A run that changed between two listings is in both, and the later one is right.
    for run in {(run.dag_id, run.dag_run_id): run for run in runs}.values():
        for alias in followers.get(run.dag_id, ()):
            yield ExternalRunEvent(
                origin="airflow",
                subscription_alias=alias,
                origin_job_id=run.dag_id,
                source_run_id=run.dag_run_id,
                logical_date=run.logical_date,
                observed_at=run.end_date or now,
                data_interval_start=run.data_interval_start,
                data_interval_end=run.data_interval_end,
                metadata={"run_type": run.run_type},
                state=state_of([run.state]),
                run_type=run.run_type.replace("dataset", "asset"),
                url=hook.run_url(run.dag_id, run.dag_run_id),
            )
