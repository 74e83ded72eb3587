"""Factories for the proxy DAGs and their collector."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from dagrun_proxy import _values as values
from dagrun_proxy.engine.subscriptions import SubscriptionLike, parse_subscriptions
from dagrun_proxy.engine.target.proxies import START_DATE_LABEL, TAG
from dagrun_proxy.models import Subscription
from dagrun_proxy.operators.announce import AnnounceReleaseOperator
from dagrun_proxy.operators.proxy import DAGRunProxyOperator
from dagrun_proxy.origins.registry import origin_class, parse_origin

# A backlog crawls at Airflow's default of 16 active runs for each DAG. But real DAGs take turns with every active
# run, so the proxies share one allowance, which bounds their wait however long the backlog is.
_SHARED_ACTIVE_RUNS = 512
_LEAST_ACTIVE_RUNS = 16
_EVERY_FIVE_MINUTES = "*/5 * * * *"
DEFAULT: Any = object()
"""Stands for a `schedule` that is not given, since `None` is a schedule too."""


def build_proxy_dags(
    subscriptions: Iterable[SubscriptionLike],
    *,
    owner: str = "dagrun-proxy",
    tags: Iterable[str] = (),
    completion_task_id: str = "done",
    start_date: datetime | None = None,
) -> dict[str, DAG]:
    """Build one unscheduled, unpaused DAG with one task for each subscription.

    Args:
        subscriptions: The collector's subscriptions.
        owner: The owner of the DAGs.
        tags: Tags beside `dagrun-proxy`, which is always added: the collector writes only to DAGs that have it.
        completion_task_id: The task that consumers wait for.
        start_date: If set, the collector reports an earlier partition as a problem.

    Returns:
        The DAGs by alias.
    """
    if not isinstance(start_date, datetime | None):
        raise ValueError(f"start_date must be a datetime, not {start_date!r}")
    task_id = values.text(completion_task_id, "completion_task_id")
    all_tags = {TAG, *_tags(tags)}
    parsed = parse_subscriptions(subscriptions)
    dags = {}
    for subscription in parsed:
        with DAG(
            subscription.alias,
            description=f"Proxy for {subscription.origin_job_id}.",
            schedule=None,
            start_date=start_date,
            tags=all_tags,
            is_paused_upon_creation=False,
            max_active_runs=max(_SHARED_ACTIVE_RUNS // len(parsed), _LEAST_ACTIVE_RUNS),
            default_args={"owner": owner},
        ) as dag:
            _add_completion_task(subscription, task_id)
        if dag.start_date:
            dag.description = f"{dag.description}{START_DATE_LABEL}{dag.start_date.isoformat()}"
        dags[subscription.alias] = dag
    return dags


def build_relay_dags(
    dag_id: str,
    *,
    conn_id: str,
    target_conn_id: str,
    subscriptions: Iterable[SubscriptionLike],
    origin: str | type = "airflow",
    schedule: Any = DEFAULT,
    watch: bool | None = None,
    owner: str = "dagrun-proxy",
    tags: Iterable[str] = (),
    completion_task_id: str = "done",
    **collector_args: Any,
) -> dict[str, DAG]:
    """Build a collector DAG and its proxies. All of them start unpaused.

    The collector's one task is `collect`. One collection runs at a time, for at most an hour, with two retries.

    Args:
        dag_id: The collector DAG's id.
        conn_id: The source's connection.
        target_conn_id: An HTTP connection to this cluster's API.
        subscriptions: Job ids, or mappings with the fields of `Subscription`.
        origin: The kind of source.
        schedule: How often a collector run starts. By default, every five minutes.
        watch: Whether to watch the source between collections, so that consumers are released in seconds. By
            default it is watched, unless you give a `schedule` or a `pool`, or the source is a SQL table.
        owner: The owner of the DAGs.
        tags: Tags for all of them.
        completion_task_id: The task that consumers wait for.
        **collector_args: More arguments for `DAGRunProxyOperator`, such as `lookback_seconds` or `pool`.

    Returns:
        The DAGs by id, the collector's first.
    """
    parsed = parse_subscriptions(subscriptions)
    tags = _tags(tags)
    if any(subscription.alias == dag_id for subscription in parsed):
        raise ValueError(f"{dag_id!r} is both the collector's dag_id and an alias")
    if watch is None:
        # A schedule or a pool of one's own limits the load on the source, which watching would undo.
        is_limited = schedule is not DEFAULT or collector_args.get("pool") is not None
        watch = not is_limited and getattr(origin_class(parse_origin(origin)), "watched_by_default", False)
    defaults: dict[str, Any] = {
        "task_id": "collect",
        "retries": 2,
        "retry_delay": timedelta(seconds=30),
        "execution_timeout": timedelta(hours=1),
    }
    with DAG(
        dag_id,
        description=f"Collects runs from {conn_id} for the proxy DAGs.",
        schedule=_EVERY_FIVE_MINUTES if schedule is DEFAULT else schedule,
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        # With the proxies' tag, another collector could take this DAG for a proxy.
        tags={f"{TAG}-collector", *tags} - {TAG},
        default_args={"owner": owner},
    ) as collector:
        DAGRunProxyOperator(
            conn_id=conn_id,
            target_conn_id=target_conn_id,
            origin=origin,
            subscriptions=parsed,
            watch=watch,
            **defaults | collector_args,
        )
    proxies = build_proxy_dags(parsed, owner=owner, tags=tags, completion_task_id=completion_task_id)
    return {dag_id: collector, **proxies}


def _add_completion_task(subscription: Subscription, task_id: str) -> None:
    if subscription.asset:
        AnnounceReleaseOperator(task_id=task_id, asset=subscription.asset, alias=subscription.alias)
    else:
        EmptyOperator(task_id=task_id)  # the scheduler completes it without a worker


def _tags(tags: Iterable[str] | None) -> list[str]:
    if isinstance(tags, str):
        tags = [tags]
    return [values.text(tag, "each tag") for tag in tags or ()]
