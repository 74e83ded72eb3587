"""What a run in the target means to the planner."""

from dagrun_proxy.engine.plan.steps import ProxyRun, ProxyState
from dagrun_proxy.engine.target.ownership import NEVER, RUN_ID_PREFIX, Conf
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import Subscription


def meaning_of(run: Run, conf: Conf | None, subscription: Subscription) -> ProxyRun:
    """`conf` is `None` for a run that is not ours."""
    if conf is None:
        never_releases = run.state == "failed" or _is_parked(run)
        state = ProxyState.FOREIGN_FAILED if never_releases else ProxyState.FOREIGN
        return ProxyRun(run.dag_run_id, state, run.state)

    interval = None
    if run.data_interval_start and run.data_interval_end:
        interval = (run.data_interval_start, run.data_interval_end)
    # A synthetic run's conf names its neighbour's source run.
    stands_for_a_followed_run = conf.origin_job_id == subscription.origin_job_id and not conf.synthetic
    return ProxyRun(
        run_id=run.dag_run_id,
        state=_state_of_ours(run.state, conf),
        run_state=run.state,
        synthetic=conf.synthetic,
        source_logical_date=conf.source_logical_date,
        interval=interval,
        mirrored=conf.mirrored_failure,
        source_run_id=conf.source_run_id if stands_for_a_followed_run else None,
    )


def may_mirror_a_failure(run: Run, conf: Conf | None) -> bool:
    if conf:
        return conf.mirrored_failure
    # Another collector's mirrored failure can be released by hand too.
    return (run.state == "failed" or _is_parked(run)) and run.dag_run_id.startswith(RUN_ID_PREFIX)


def state_given_task(state: ProxyState, task_state: str | None) -> ProxyState:
    """Return the state of a mirrored failure, given that of its run alone and that of its task."""
    if task_state == "success":
        return ProxyState.FOREIGN  # released by hand
    if state is ProxyState.FAILED and task_state != "failed":
        return ProxyState.HALF_MIRRORED
    return state


def _is_parked(run: Run) -> bool:
    """Tell whether this is a mirrored failure that someone has cleared. It would stay queued for years."""
    return run.state == "queued" and run.run_after is not None and run.run_after >= NEVER


def _state_of_ours(run_state: str, conf: Conf) -> ProxyState:
    if run_state == "failed":
        return ProxyState.FAILED
    if not conf.mirrored_failure:
        return ProxyState.GREEN
    if run_state == "success":
        return ProxyState.FOREIGN  # only a person makes a mirrored failure succeed
    return ProxyState.HALF_MIRRORED
