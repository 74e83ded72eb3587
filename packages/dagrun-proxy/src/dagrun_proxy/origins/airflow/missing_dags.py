"""Name the followed DAGs that are missing or broken at the source. A listing would only show no new runs."""

from collections.abc import Iterator, Mapping, Sequence

from dagrun_proxy.hooks.airflow_api import AirflowApiHook
from dagrun_proxy.hooks.dags import find_dags, import_errors
from dagrun_proxy.hooks.rows import Dag
from dagrun_proxy.models import Problem, Subscription
from dagrun_proxy.origins.airflow.followed import dag_ids_of


def missing_dags(hook: AirflowApiHook, subscriptions: Sequence[Subscription]) -> Iterator[Problem]:
    wanted = dag_ids_of(subscriptions)
    missing = wanted - find_dags(hook, wanted).keys()
    inactive = find_dags(hook, missing, inactive=True)
    broken = {dag.dag_id: dag for dag in inactive.values() if dag.has_import_errors}
    errors = import_errors(hook) if broken else {}

    for subscription in subscriptions:
        dag_id = subscription.origin_job_id
        if dag_id in broken:
            yield Problem("source", subscription.alias, _why_broken(broken[dag_id], hook.conn_id, errors))
        elif dag_id in missing:
            reason = (
                f"source DAG {dag_id!r} was not found on connection {hook.conn_id!r}, or that user may not read it."
            )
            yield Problem("source", subscription.alias, reason)


def _why_broken(dag: Dag, conn_id: str, errors: Mapping[str | None, str]) -> str:
    file = dag.relative_fileloc or dag.fileloc
    reason = f"source DAG {dag.dag_id!r} on connection {conn_id!r} cannot run: its file {file} has an import error"
    if error := errors.get(file):
        return f"{reason}: {error}"
    return f"{reason}."
