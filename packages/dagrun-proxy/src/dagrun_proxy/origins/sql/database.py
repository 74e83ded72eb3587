"""From an Airflow SQL connection to an open database connection."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from airflow.sdk import BaseHook
from sqlalchemy.engine import Connection, Engine

from dagrun_proxy._http import read_extra
from dagrun_proxy.errors import AirflowException

STATEMENT_TIMEOUT = "5min"
_CONNECT_TIMEOUT_SECONDS = 30
_LIBPQ_DRIVERS = ("psycopg2", "psycopg")
# How the names of libpq's parameters begin. Other extras, such as `iam` and `cursor`, are meant for Airflow's hook.
_LIBPQ_PARAMETERS = (
    *("ssl", "require", "gss", "krb", "channel_binding", "passfile", "service", "hostaddr"),
    *("options", "application_name", "client_encoding", "target_session_attrs", "load_balance_hosts"),
    *("connect_timeout", "keepalives", "tcp_user_timeout"),
)
# It lasts for one transaction, so it passes through a pooler, and it leaves a timeout that is already set.
_SET_TIMEOUT = sa.text(
    "SELECT set_config('statement_timeout', :timeout, true) WHERE current_setting('statement_timeout') = '0'"
)


def engine_for(conn_id: str) -> Engine:
    conn = BaseHook.get_connection(conn_id)
    try:
        engine: Engine = conn.get_hook().get_sqlalchemy_engine()  # type: ignore[no-untyped-call]
    except (AirflowException, AttributeError, ImportError) as error:
        raise AirflowException(
            f"connection {conn_id!r} of type {conn.conn_type!r} gives no SQL engine ({error}). Install "
            "that database's Airflow provider: for PostgreSQL, the extra dagrun-proxy[postgres]"
        ) from None
    if engine.dialect.driver in _LIBPQ_DRIVERS:
        _pass_on_extras(engine, read_extra(conn))
    return engine


@contextmanager
def connect(engine: Engine) -> Iterator[Connection]:
    with engine.connect() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(_SET_TIMEOUT, {"timeout": STATEMENT_TIMEOUT})
        yield connection


def _pass_on_extras(engine: Engine, extras: Mapping[str, Any]) -> None:
    """PostgreSQL's hook gives the extras to its own connections, and leaves them out of the engine's."""
    settings: dict[str, Any] = {"connect_timeout": _CONNECT_TIMEOUT_SECONDS}
    for key, value in extras.items():
        name = key.strip().lower()
        if name.startswith(_LIBPQ_PARAMETERS) and value not in (None, ""):
            settings[name] = str(value).strip()

    def add_settings(dialect: object, record: object, arguments: object, keywords: dict[str, Any]) -> None:
        for name, value in settings.items():
            keywords.setdefault(name, value)

    sa.event.listen(engine, "do_connect", add_settings)
