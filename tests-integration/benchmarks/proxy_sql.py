"""The `sqlalchemy` origin over a PostgreSQL table of a million runs."""

from datetime import timedelta
from functools import partial

from benchmarks.harness import against_earlier, benchmark, best
from benchmarks.proxy_stage import NOW, shared_stage, subscriptions
from dagrun_proxy.engine.settings import DEFAULT_PAGE_SIZE

ORIGINS = {"ours": "sql:SqlOrigin", "earlier": "sqlalchemy:SQLAlchemyRunOrigin"}
TABLE = """
CREATE UNLOGGED TABLE history AS
SELECT 'job_' || job AS job, date, date + interval '1 s' * (600 + job) AS completed,
    CASE WHEN (hour + job) %% 50 = 0 THEN 'failed' ELSE 'ok' END AS status
FROM generate_series(5000, 1, -1) AS hour, generate_series(0, 199) AS job,
    LATERAL (SELECT %s - hour * interval '1 hour' AS date) AS dates;
CREATE INDEX ON history (completed);
ANALYZE history
"""
OPTIONS = {
    "table": {"name": "history"},
    "columns": {
        "job_id": {"name": "job"},
        "logical_date": {"name": "date"},
        "offset": {"name": "completed"},
        "state": {"name": "status", "success_values": ["ok"]},
    },
}


@benchmark
def proxy_sql(scratch):
    """200 hourly jobs with 5,000 runs each, one in 50 failed, indexed by completion time. 20 jobs are followed.

    Both releases read with the same page size, and connecting is part of the time.
    """
    stage = shared_stage()
    stage.sql(TABLE, [NOW])
    followed = [each | {"origin_options": OPTIONS} for each in subscriptions(20)]
    for hours, repeats in [(1, 2), (5000, 1)]:
        window = [(NOW - timedelta(hours=hours)).isoformat(), NOW.isoformat()]
        read = partial(stage.run, job="proxy_fetch", conn_id="database", subscriptions=followed, window=window)
        ours, earlier = (
            best(partial(read, side, origin=origin, page_size=DEFAULT_PAGE_SIZE), repeats)
            for side, origin in ORIGINS.items()
        )
        assert ours["result"] == earlier["result"]
        assert ours["result"][0] >= 19 * hours
        yield against_earlier(f"Proxy: SQL origin, {ours['result'][0]:,} runs of a million rows", ours, earlier)
    stage.sql("DROP TABLE history")
