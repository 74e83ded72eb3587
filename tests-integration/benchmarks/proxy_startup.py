"""What a DAG file pays for using the package."""

from benchmarks.harness import Row, against_earlier, benchmark, cost
from benchmarks.proxy_stage import SIDES, python_of
from benchmarks.startup import import_cost, parse_cost

WITH_PROXIES = """
from airflow.sdk import DAG
from dagrun_proxy.dags import build_proxy_dags
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

jobs = [f"job_{number}" for number in range(COUNT)]
globals().update(build_proxy_dags(jobs, owner="bench", tags=["bench"]))
with DAG("collector"):
    DAGRunProxyOperator(task_id="collect", conn_id="a", target_conn_id="b", origin="airflow", subscriptions=jobs)
"""
BY_HAND = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

for number in range(COUNT):
    with DAG(f"job_{number}", default_args={"owner": "bench"}, tags=["bench"]):
        EmptyOperator(task_id="done")
with DAG("collector"):
    EmptyOperator(task_id="collect")
"""


@benchmark
def proxy_startup(scratch):
    """Import the operator, and parse a collector with its proxies. Bare Airflow parses as many empty DAGs."""
    ours, earlier = (import_cost(python_of(side), "dagrun_proxy.operators.proxy", scratch) for side in SIDES)
    yield against_earlier("Proxy: import, over bare Airflow", ours, earlier)
    for count in (20, 1000):
        with_proxies, by_hand = (text.replace("COUNT", str(count)) for text in (WITH_PROXIES, BY_HAND))
        ours, earlier = (parse_cost(python_of(side), with_proxies, scratch, repeats=2) for side in SIDES)
        bare = parse_cost(python_of("ours"), by_hand, scratch, repeats=2)
        assert ours["result"] == earlier["result"] == bare["result"]
        assert len(ours["result"]) == count + 1
        work = f"Proxy: parse a file of {count:,} proxies"
        yield against_earlier(work, ours, earlier)
        yield Row(work, ours["seconds"], bare["seconds"], "bare Airflow", detail=f"against {cost(bare)}")
