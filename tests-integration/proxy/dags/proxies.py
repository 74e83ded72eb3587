"""Proxy DAGs for the target Airflow."""

from datetime import datetime, timezone

from dagrun_proxy.dags import build_proxy_dags

build_proxy_dags(["a", "b", "c", *(f"many_{number}" for number in range(120))])
build_proxy_dags(["since_2026"], start_date=datetime(2026, 1, 1, tzinfo=timezone.utc))
