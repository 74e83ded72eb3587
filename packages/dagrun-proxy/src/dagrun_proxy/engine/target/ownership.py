"""How a run in the target is recognised as ours: by its id and its conf."""

import hashlib
from datetime import datetime

import msgspec

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.hooks.rows import Run
from dagrun_proxy.models import utc

RUN_ID_PREFIX = "dagrun_proxy__"


class Conf(msgspec.Struct):
    """The part of a proxy run's conf that is read back."""

    origin: str
    origin_job_id: str
    source_conn_id: str | None = None
    source_logical_date: datetime | None = None
    synthetic: bool = False
    mirrored_failure: bool = False


def proxy_run_id(alias: str, partition: datetime) -> str:
    digest = hashlib.sha256(f"{alias}:{utc(partition).isoformat()}".encode()).hexdigest()
    return RUN_ID_PREFIX + digest[:32]


def conf_if_ours(run: Run, partition: datetime, settings: Settings) -> Conf | None:
    """Return the conf of a run that this collector's source made. `None` for anyone else's run."""
    if run.dag_run_id != proxy_run_id(run.dag_id, partition):
        return None
    try:
        conf = msgspec.json.decode(run.conf, type=Conf)
    except msgspec.ValidationError:
        return None
    return conf if _is_from_our_source(conf, run.dag_id, settings) else None


def _is_from_our_source(conf: Conf, alias: str, settings: Settings) -> bool:
    if conf.origin_job_id != settings.by_alias[alias].origin_job_id:
        return False
    if conf.source_conn_id:
        return conf.source_conn_id == settings.conn_id
    return conf.origin == settings.origin  # releases 0.2 and 0.3 recorded no connection
