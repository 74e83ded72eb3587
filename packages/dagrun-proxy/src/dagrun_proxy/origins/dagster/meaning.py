"""What a run means to a subscription: whether it is a run of the whole job, and for which partitions."""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from dagrun_proxy.origins.dagster.api import DagsterApi
from dagrun_proxy.origins.dagster.followed import DIMENSION_SEPARATOR, Followed
from dagrun_proxy.origins.dagster.listing import runs_with_ids
from dagrun_proxy.origins.dagster.runs import Run
from dagrun_proxy.origins.dagster.workspace import Contents, Workspace

log = logging.getLogger(__name__)


class Partition(NamedTuple):
    key: str | None
    date: datetime | None


class Meaning(NamedTuple):
    """`partitions` is empty if the run does not count. `first_attempt` is `None` if that run was deleted."""

    partitions: Sequence[Partition]
    first_attempt: Run | None


class Interpreter:
    """Interprets a batch of runs, which share the requests for their earlier attempts and their jobs."""

    def __init__(self, api: DagsterApi, runs: Collection[Run], page_size: int) -> None:
        self._workspace = Workspace(api, {run.job_name for run in runs})
        self._runs = _with_earlier_attempts(api, runs, page_size)

    def meaning_of(self, run: Run, followed: Followed) -> Meaning:
        self._workspace.find(followed)  # raises if the run may belong to another job of this name
        first_attempt = self._runs.get(run.root_run_id or run.run_id)
        if not self._is_whole(run, followed):
            log.info("Dagster run %s is not known to cover all of %r, so it does not count", run.run_id, run.job_name)
            return Meaning([], first_attempt)

        keys = self._keys_of(run, followed)
        if not keys:
            return Meaning([Partition(None, None)], first_attempt)
        return Meaning([Partition(key, followed.date_of(key)) for key in keys if followed.wants(key)], first_attempt)

    def _is_whole(self, run: Run, followed: Followed) -> bool:
        # A re-execution from failure does what its parent left undone, so it is as whole as that was.
        while parent_id := run.resumed_run_id:
            if parent_id not in self._runs:
                return False
            run = self._runs[parent_id]
        if run.selected_ops is None and not run.selects_assets:
            return True
        return _covers(run, self._workspace.contents_of(followed))

    def _keys_of(self, run: Run, followed: Followed) -> list[str]:
        first = run.tag("dagster/asset_partition_range_start")
        last = run.tag("dagster/asset_partition_range_end")
        if first and last:
            return [first] if first == last else keys_between(first, last, self._workspace.keys_of(followed))
        key = run.tag("dagster/partition")
        return [key] if key else []


def keys_between(first: str, last: str, keys: Sequence[str]) -> list[str]:
    """Return the keys of a range. With several dimensions, Dagster takes the range in each and combines them."""
    if first not in keys or last not in keys:
        log.warning("The job no longer defines the range %s to %s, so only its two ends count", first, last)
        return [first, last]
    split_keys = [key.split(DIMENSION_SEPARATOR) for key in keys]
    covered = split_keys
    ends = zip(first.split(DIMENSION_SEPARATOR), last.split(DIMENSION_SEPARATOR), strict=True)
    for dimension, (start, end) in enumerate(ends):
        in_order = list(dict.fromkeys(parts[dimension] for parts in split_keys))
        between = set(in_order[in_order.index(start) : in_order.index(end) + 1])
        covered = [parts for parts in covered if parts[dimension] in between]
    return [DIMENSION_SEPARATOR.join(parts) for parts in covered]


def _covers(run: Run, job: Contents) -> bool:
    if run.selects_assets and not job.assets.issubset(run.asset_selection or ()):
        return False
    if run.selected_ops is None:
        return bool(job.assets)  # else the job has only checks, and the run may have chosen some of them
    selected = set(run.selected_ops)
    inside_selected_graphs = tuple(f"{name}." for name in selected)
    return all(op in selected or op.startswith(inside_selected_graphs) for op in job.ops)


def _with_earlier_attempts(api: DagsterApi, runs: Collection[Run], page_size: int) -> dict[str, Run]:
    found = {run.run_id: run for run in runs}
    generation = runs
    while generation:
        earlier = {run_id for run in generation for run_id in (run.resumed_run_id, run.root_run_id) if run_id}
        generation = runs_with_ids(api, earlier - found.keys(), page_size)
        found |= {run.run_id: run for run in generation}
    return found
