"""Collections by `execute()`, beside the earlier release and beside a bare client that shows the server's limit."""

from functools import partial

from loopback import Relay

from benchmarks.harness import Row, against_earlier, benchmark, best, cost
from benchmarks.proxy_stage import SIDES, WINDOW, creates, shared_stage, subscriptions, writes
from dagrun_proxy.engine.settings import DEFAULT_PAGE_SIZE


@benchmark
def proxy_new_runs(scratch):
    """20 aliases with 20 new runs each, through a relay that holds every request for 40 ms.

    The limit is our own creates, replayed by a bare client over eight connections. They are sent once more with only
    an id and a date, to show what the conf, the note and the interval cost the server. The proxies are paused,
    so that both releases only create runs; ours would otherwise also make them green.
    """
    stage, measured, delivered = shared_stage(), {}, {}
    stage.pause_proxies(True)
    with Relay(stage.url, latency=0.04) as relay:
        via = {"source": relay.url, "target": relay.url}
        for side in SIDES:
            stage.reset(jobs=20, each=20)
            measured[side], delivered[side] = stage.collect(side, 20, via), stage.delivered()
            if side == "ours":
                sent = creates(relay)
        stage.reset(jobs=20, each=20)
        stripped = [(path, {key: body[key] for key in ("dag_run_id", "logical_date")}) for path, body in sent]
        empty = stage.post(stripped, scratch, via, connections=8)
        stage.reset(jobs=20, each=20)
        bare = stage.post(sent, scratch, via, connections=8)
    stage.pause_proxies(False)
    assert delivered["ours"] == delivered["earlier"] == stage.delivered()
    assert len(delivered["ours"]) == 400
    work = "Proxy: 400 new runs, 40 ms away"
    yield against_earlier(work, *measured.values(), target=5)
    yield Row(work, measured["ours"]["seconds"], bare["seconds"], "bare creates")
    yield Row(work, measured["ours"]["seconds"], empty["seconds"], "bare creates of empty runs")


@benchmark
def proxy_repeat(scratch):
    """20 aliases with 25 runs each, all delivered already. The limit is one bare list call to each side."""
    stage = shared_stage()
    stage.reset(jobs=20, each=25)
    stage.collect("ours", 20)
    ours, earlier = (best(partial(stage.collect, side, 20)) for side in SIDES)
    assert ours["result"]["already_exists"] == earlier["result"]["already_exists"] == len(stage.delivered()) == 500
    assert not writes(ours["requests"])
    lists = [
        ("/api/v2/dags/~/dagRuns/list", {"dag_ids": [each[key] for each in subscriptions(20)], "page_limit": 500})
        for key in ("origin_job_id", "alias")
    ]
    bare = best(lambda: stage.post(lists, scratch, connections=1))
    work = "Proxy: 500 runs already delivered"
    yield against_earlier(work, ours, earlier, target=15)
    yield Row(work, ours["seconds"], bare["seconds"], "two bare list calls", detail="no writes")


@benchmark
def proxy_page_size(scratch):
    """Read 10,000 runs from a source 40 ms away, with the default `page_size` and with others."""
    stage = shared_stage()
    stage.reset(jobs=20, each=500)
    arguments = {"origin": "airflow:AirflowOrigin", "conn_id": "source", "subscriptions": subscriptions(20)}
    with Relay(stage.url, latency=0.04) as relay:
        sizes = (DEFAULT_PAGE_SIZE, 100, 500, 2000, 5000)
        measured = {
            size: stage.run("ours", "proxy_fetch", {"source": relay.url}, window=WINDOW, page_size=size, **arguments)
            for size in sizes
        }
    default = measured.pop(DEFAULT_PAGE_SIZE)
    assert default["result"][0] == 10_000
    for size, other in measured.items():
        assert other["result"] == default["result"]
        work, detail = (
            f"Proxy: read 10,000 runs, page_size {DEFAULT_PAGE_SIZE:,}",
            f"{cost(default)}; against {cost(other)}",
        )
        yield Row(work, default["seconds"], other["seconds"], f"page_size {size:,}", detail=detail)
