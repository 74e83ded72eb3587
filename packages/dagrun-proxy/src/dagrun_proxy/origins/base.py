"""The Origin contract: what an origin must do, and what else it may offer."""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from dagrun_proxy.models import (
    ExternalRunEvent,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Problem,
    Subscription,
)


class OriginContractError(RuntimeError):
    """An origin broke the contract, so nothing that it returned can be trusted."""


@runtime_checkable
class RunOrigin(Protocol):
    """A source of run history. Its constructor takes `conn_id`. There is no need to inherit from this.

    An origin may also have `close()`, and a static `validate_subscription(subscription)` that raises
    `ValueError` when the DAG is parsed. These class attributes, false unless set, tell what else it can do:

    - `reports_run_types`: its runs have a `run_type`, so subscriptions may use `run_types`.
    - `reports_run_after`: its runs have a `run_after`, so subscriptions may be partitioned by that.
    - `can_be_watched`: reading the last few minutes is cheap enough to repeat every few seconds.
    - `watched_by_default`: `build_relay_dags` watches it without being asked.
    """

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        """Return a page of the successful runs whose completion time lies in the request's window."""


@runtime_checkable
class ReportsUnsuccessfulRuns(RunOrigin, Protocol):
    """An optional capability. It enables withdrawal, mirrored failures and safe synthesis.

    Both methods page by themselves, and may yield a `Problem` to report one alias without stopping the rest.
    """

    def fetch_changes(self, request: FetchRunsRequest) -> Iterable[ExternalRunEvent | Problem]:
        """Yield the runs, in any state, that finished or changed in the window, and the unfinished ones."""

    def fetch_partitions(
        self, ranges: Sequence[PartitionRange], page_size: int
    ) -> Iterable[ExternalRunEvent | Problem]:
        """Yield every run of these partitions, in any state and of any age. Others are ignored."""


@runtime_checkable
class ChecksSubscriptions(Protocol):
    """An optional capability. Without it, a misspelt job looks like one that has no runs."""

    def check_subscriptions(self, subscriptions: Sequence[Subscription]) -> Iterable[Problem]:
        """Name the jobs that do not exist, or cannot be read. It is called at the first collection, and hourly."""


@runtime_checkable
class ReportsPausedJobs(Protocol):
    """An optional capability. With it, `status` can tell that upstream is paused."""

    def paused_jobs(self, subscriptions: Sequence[Subscription]) -> set[str]:
        """Return the ids of the followed jobs that are paused."""


@runtime_checkable
class MayReadTheTarget(Protocol):
    """An optional capability of an origin whose source could be the target cluster itself."""

    def is_own_source(self, subscription: Subscription, target_url: str, proxy_parsed_at: str | None) -> bool:
        """Tell whether a subscription reads the very DAG that it writes to."""
