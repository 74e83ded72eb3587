"""Run history in any table or view behind an Airflow SQL connection."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy.engine import Engine
from sqlalchemy.exc import DBAPIError

from dagrun_proxy.models import (
    END_OF_TIME,
    FetchRunsRequest,
    FetchRunsResult,
    PartitionRange,
    Subscription,
)
from dagrun_proxy.origins.shared import Answer, blame, subscriptions_of, successes
from dagrun_proxy.origins.sql.database import connect, engine_for
from dagrun_proxy.origins.sql.layout import AWESOME_EXECUTION, Layout, parse_layout
from dagrun_proxy.origins.sql.selections import Changes, Partitions, Selection
from dagrun_proxy.origins.sql.table import TableReader


class SqlOrigin:
    """Reads the table that each subscription's `origin_options` describe, with one query per table."""

    name = "sqlalchemy"
    can_be_watched = True

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id
        self._engine: Engine | None = None

    @classmethod
    def layout(cls, subscription: Subscription) -> Layout:
        return parse_layout(subscription.origin_options)

    @classmethod
    def validate_subscription(cls, subscription: Subscription) -> None:
        state = cls.layout(subscription).state
        if subscription.mirror_failures and not (state and state.failure_values):
            raise ValueError("mirror_failures needs origin_options.columns.state.failure_values")

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()
            self._engine = None

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        return successes(request, self.fetch_changes(request))

    def fetch_changes(self, request: FetchRunsRequest) -> Answer:
        changes = Changes(request.window.start, request.window.end or END_OF_TIME)
        return self._read(request.subscriptions, changes, request.page_size)

    def fetch_partitions(self, ranges: Sequence[PartitionRange], page_size: int) -> Answer:
        return self._read(subscriptions_of(ranges), Partitions(ranges), page_size)

    def _read(self, subscriptions: Iterable[Subscription], selection: Selection, page_size: int) -> Answer:
        followers_by_table = defaultdict(list)
        for subscription in subscriptions:
            followers_by_table[self.layout(subscription)].append(subscription)

        for layout, followers in followers_by_table.items():
            try:
                with connect(self._get_engine()) as connection:
                    yield from TableReader(self.name, layout, followers).read(connection, selection, page_size)
            except (DBAPIError, ValueError) as error:
                reason = f"table {layout.table!r} on connection {self.conn_id!r}: {_cause(error)}"
                yield from blame(followers, reason)

    def _get_engine(self) -> Engine:
        if self._engine is None:
            self._engine = engine_for(self.conn_id)
        return self._engine


class AwesomeExecutionOrigin(SqlOrigin):
    """The `sqlalchemy` origin, preset for the PostgreSQL table `awesome_execution`."""

    name = "awesome_execution"

    @classmethod
    def layout(cls, subscription: Subscription) -> Layout:
        if subscription.origin_options:
            raise ValueError("this origin takes no origin_options; for another table use 'sqlalchemy'")
        return AWESOME_EXECUTION


def _cause(error: Exception) -> str:
    """Return the driver's first line. SQLAlchemy's own text repeats the statement and every parameter."""
    driver_error = getattr(error, "orig", error)
    return str(driver_error).strip().partition("\n")[0]
