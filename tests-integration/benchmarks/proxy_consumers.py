"""The load that waiting consumers put on the source."""

from loopback import Relay

from benchmarks.harness import Row, benchmark
from benchmarks.proxy_stage import FIRST_PARTITION, shared_stage, subscriptions


@benchmark
def proxy_consumers(scratch):
    """200 consumers wait for 20 source DAGs, half of which have succeeded.

    One collection is as fresh as one poke by every `RemoteExternalTaskSensor`. Both have a ready token; with a
    password, each poke would log in too.
    """
    stage = shared_stage()
    stage.reset(jobs=10, each=1)
    jobs = [each["origin_job_id"] for each in subscriptions(20)]
    with Relay(stage.url) as collected, Relay(stage.url) as poked:
        stage.collect("ours", 20, {"source": collected.url})
        sensors = stage.run(
            "ours", "proxy_poke", {"source": poked.url}, jobs=jobs * 10, date=FIRST_PARTITION.isoformat()
        )
    released = [job for _, _, _, job, _ in stage.delivered()]
    assert len(released) == 10
    assert sorted(sensors["result"]) == sorted(released * 10)
    work = "Proxy: load on the source, 200 waiting consumers"
    yield Row(work, len(collected.requests), len(poked.requests), "a remote sensor each", unit="requests")
