"""How a run in the target is recognised as ours: by its id and its conf."""

import hashlib
from datetime import UTC, datetime

import msgspec

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import utc

RUN_ID_PREFIX = "dagrun_proxy__"
NEVER = datetime(2038, 1, 1, tzinfo=UTC)
"""The `run_after` of a mirrored failure, which keeps the scheduler away from it. MySQL's times end that month."""


class Conf(msgspec.Struct):
    """The part of a proxy run's conf that is read back."""

    origin: str
    origin_job_id: str
    collector: str | None = None
    source_conn_id: str | None = None
    source_run_id: str | None = None
    source_logical_date: datetime | None = None
    synthetic: bool = False
    mirrored_failure: bool = False


def proxy_run_id(alias: str, partition: datetime) -> str:
    digest = hashlib.sha256(f"{alias}:{utc(partition).isoformat()}".encode()).hexdigest()
    return RUN_ID_PREFIX + digest[:32]


def conf_if_ours(run: Run, partition: datetime, settings: Settings) -> Conf | None:
    """Return the conf of a run that this collector, or its connection and job, made. `None` for anyone else's run."""
    if run.dag_run_id != proxy_run_id(run.dag_id, partition):
        return None
    try:
        conf = msgspec.json.decode(run.conf, type=Conf)
    except msgspec.ValidationError:
        return None
    is_from_this_collector = conf.collector is not None and conf.collector == settings.collector
    if is_from_this_collector or _is_from_our_source(conf, run.dag_id, settings):
        return conf
    return None


def _is_from_our_source(conf: Conf, alias: str, settings: Settings) -> bool:
    if conf.origin_job_id != settings.by_alias[alias].origin_job_id:
        return False
    if conf.source_conn_id:
        return conf.source_conn_id == settings.conn_id
    return conf.origin == settings.origin_name  # releases 0.2 and 0.3 recorded no connection
