import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from dagrun_proxy.dags import build_proxy_dags, build_relay_dags
from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import MissingDAGRunPolicy, Subscription
from dagrun_proxy.operators.proxy import DAGRunProxyOperator

POLICY = {"mode": "synthesize", "cron": "0 0 * * *", "timezone": "UTC", "max_synthetic_dagruns": 7}
COLUMNS = {"job_id": {"name": "j"}, "logical_date": {"name": "d"}, "offset": {"name": "o"}}


def operator(**settings):
    defaults = {"conn_id": "s", "target_conn_id": "t", "origin": "airflow", "subscriptions": ["orders"]}
    return DAGRunProxyOperator(task_id="collect", **defaults | settings)


def job(**fields):
    return {"subscriptions": [{"origin_job_id": "orders", **fields}]}


def table(columns, **fields):
    return {"origin": "sqlalchemy", **job(origin_options={"table": {"name": "t"}, "columns": columns}, **fields)}


def test_a_string_is_both_job_and_alias():
    assert parse_subscriptions(["orders"]) == (Subscription("orders", "orders"),)


def test_everyday_spellings_give_the_clean_subscription():
    typed = {
        " Origin_Job_ID": " orders\n",
        "Alias": "заказы ",
        "partition-by": "Data Interval End",
        "run_types": "Dataset_Triggered",
        "mirror_failures": "TRUE",
        "metadata": None,
        "missing_dagrun_policy": {"mode": "Synthesise", "cron": " 0  0 * * MON ", "max_synthetic_dagruns": "7"},
    }
    clean = Subscription(
        "заказы",
        "orders",
        missing_dagrun_policy=MissingDAGRunPolicy("synthesize", "0 0 * * mon", "UTC", 7),
        partition_by="data_interval_end",
        run_types=("asset_triggered",),
        mirror_failures=True,
    )
    assert parse_subscriptions([typed]) == parse_subscriptions([clean]) == (clean,)


def test_settings_may_come_as_text():
    settings = operator(origin=" Airflow", lookback_seconds="300", page_size=50.0, withdraw="false").settings
    assert (settings.origin, settings.lookback) == ("airflow", timedelta(minutes=5))
    assert (settings.page_size, settings.withdraw) == (50, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conn_id": " "}, "conn_id must be non-empty"),
        ({"origin": "airfow"}, "'airfow' is not installed; choose from airflow, awesome_execution"),
        ({"lookback_seconds": -1}, "lookback_seconds must be a whole number"),
        ({"page_size": True}, "page_size must be a whole number"),
        ({"page_size": 0}, "page_size must be a whole number"),
        ({"withdraw": "maybe"}, "withdraw must be true or false"),
        ({"subscriptions": "orders"}, "must be a list"),
        ({"subscriptions": []}, "must not be empty"),
        ({"subscriptions": ["orders", None]}, "subscription 2: origin_job_id"),
        ({"subscriptions": ["orders", " orders"]}, "'orders' is used 2 times"),
        ({"subscriptions": ["daily orders"]}, "cannot be a DAG id; set an alias"),
        ({"subscriptions": [{"origin_job_id": "..", "alias": "a"}]}, "origin_job_id must be a DAG id"),
        (job(alais="x"), "subscription 'orders': .*'alais'. Did you mean 'alias'"),
        (job(metadata={"at": datetime.now(UTC)}), "metadata must hold only JSON"),
        (job(metadata={"ratio": float("nan")}), "metadata must hold only JSON"),
        (job(partition_by="start"), "partition_by must be one of"),
        (job(run_types=["sheduled"]), "Did you mean 'scheduled'"),
        (job(origin_options={"task": "load"}), "Did you mean 'task_id'"),
        (job(origin_options={"task_id": ""}), "task_id must be non-empty"),
        (job(origin_options={"task_id": None}), "task_id must be non-empty"),
        (job(missing_dagrun_policy=POLICY | {"mode": None}), "mode must be one of"),
        (job(missing_dagrun_policy=POLICY | {"cron": "0 25 * * *"}), r"'0 25 \* \* \*' is not valid"),
        (job(missing_dagrun_policy=POLICY | {"cron": "0 0 30 2 *"}), "is not valid"),
        (job(missing_dagrun_policy=POLICY | {"timezone": "Mars/Base"}), "'Mars/Base'"),
        (job(missing_dagrun_policy=POLICY | {"max_synthetic_dagruns": 0}), "max_synthetic_dagruns"),
        (table({"job_id": "j"}), "columns lacks logical_date, offset"),
        (table(COLUMNS | {"state": {"name": "s"}}), "success_values must list"),
        (table(COLUMNS | {"state": {"name": "s", "success_values": 1, "failure_values": 1}}), "both success and"),
        (table(COLUMNS, mirror_failures=True), "mirror_failures needs .*failure_values"),
        (table(COLUMNS, run_types=["manual"]), "run_types works only with"),
        ({"origin": "awesome_execution", **job(origin_options={"table": "t"})}, "takes no origin_options"),
    ],
)
def test_a_bad_setting_is_named_when_the_dag_is_parsed(settings, message):
    with pytest.raises(ValueError, match=message):
        operator(**settings)


def test_proxies_are_tagged_unpaused_and_unscheduled():
    dags = build_proxy_dags(["a", {"origin_job_id": "x", "alias": "b"}], tags="team", completion_task_id="ok")

    assert list(dags) == ["a", "b"]
    dag = dags["b"]
    assert (dag.dag_id, dag.task_ids, set(dag.tags)) == ("b", ["ok"], {"team", "dagrun-proxy"})
    assert (dag.schedule, dag.start_date, dag.is_paused_upon_creation) == (None, None, False)


@pytest.mark.parametrize(("proxies", "active_runs"), [(1, 512), (8, 64), (100, 16)])
def test_proxies_share_an_allowance_of_active_runs(proxies, active_runs):
    dags = build_proxy_dags(f"job_{number}" for number in range(proxies))

    assert {dag.max_active_runs for dag in dags.values()} == {active_runs}


def test_a_relay_is_a_collector_and_its_proxies():
    dags = build_relay_dags("relay", conn_id="s", target_conn_id="t", subscriptions=iter("ab"), pool="scarce")

    assert list(dags) == ["relay", "a", "b"]
    task = dags["relay"].get_task("collect")
    assert (dags["relay"].max_active_runs, task.retries, task.pool) == (1, 2, "scarce")
    assert "dagrun-proxy" not in dags["relay"].tags
    with pytest.raises(ValueError, match="both the collector's dag_id and an alias"):
        build_relay_dags("a", conn_id="s", target_conn_id="t", subscriptions=["a"])


def test_the_root_and_the_command_line_import_no_airflow():
    program = "import sys, dagrun_proxy.cli; assert 'airflow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
