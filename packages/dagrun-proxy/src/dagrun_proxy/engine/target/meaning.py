"""What a run in the target means to the planner."""

from dagrun_proxy.engine.plan.steps import ProxyRun, ProxyState
from dagrun_proxy.engine.target.ownership import RUN_ID_PREFIX, Conf
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import Subscription


def meaning_of(run: Run, conf: Conf | None, subscription: Subscription) -> ProxyRun:
    """`conf` is `None` for a run that is not ours."""
    if conf is None:
        state = ProxyState.FOREIGN_FAILED if run.state == "failed" else ProxyState.FOREIGN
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
        source_run_id=conf.source_run_id if stands_for_a_followed_run else None,
    )


def may_mirror_a_failure(run: Run, conf: Conf | None) -> bool:
    if conf:
        return conf.mirrored_failure
    # Another collector's mirrored failure can be released by hand too.
    return run.state == "failed" and run.dag_run_id.startswith(RUN_ID_PREFIX)


def state_given_task(state: ProxyState, task_state: str | None) -> ProxyState:
    """Return the state of a mirrored failure, given that of its run alone and that of its task."""
    if task_state == "success":
        return ProxyState.FOREIGN  # released by hand
    if state is ProxyState.FAILED and task_state != "failed":
        return ProxyState.HALF_MIRRORED
    return state


def _state_of_ours(run_state: str, conf: Conf) -> ProxyState:
    if run_state == "failed":
        return ProxyState.FAILED
    if not conf.mirrored_failure:
        return ProxyState.GREEN
    if run_state == "success":
        return ProxyState.FOREIGN  # only a person makes a mirrored failure succeed
    return ProxyState.HALF_MIRRORED
