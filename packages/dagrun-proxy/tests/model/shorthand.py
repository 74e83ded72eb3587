"""Short ways to write dates, subscriptions and collections in a test."""

from datetime import UTC, datetime, timedelta

from dagrun_proxy.operators.proxy import DAGRunProxyOperator

DAY = timedelta(days=1)


def day(number):
    """A partition: this day of March 2026."""
    return datetime(2026, 3, 1, tzinfo=UTC) + (number - 1) * DAY


def ago(**amount):
    return datetime.now(UTC) - timedelta(**amount)


def follow(job="orders", alias="a", task=None, **more):
    return {"origin_job_id": job, "alias": alias, **({"origin_options": {"task_id": task}} if task else {}), **more}


def synthesize(most=7, cron="0 0 * * *", zone="UTC"):
    policy = {"mode": "synthesize", "cron": cron, "timezone": zone, "max_synthetic_dagruns": most}
    return {"missing_dagrun_policy": policy}


def collector(*subscriptions, **settings):
    defaults = {"task_id": "collect", "conn_id": "source", "target_conn_id": "target", "origin": "airflow"}
    return DAGRunProxyOperator(subscriptions=subscriptions or [follow()], **defaults | settings)


def collect(*subscriptions, start=None, end=None, **settings):
    """Run one collection with a plain context. The window is the past hour unless given."""
    context = {"data_interval_start": start or ago(hours=1), "data_interval_end": end or ago(seconds=-1)}
    return collector(*subscriptions, **settings).execute(context)
