"""`asset=` under a real scheduler, which alone decides whether an event is recorded."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.sdk.execution_time.context import OutletEventAccessors
from cian.stored import CALL, DAY, MONTH

from airflow_provider_cian.transfers.cian_to_postgres import CianToPostgresOperator
from quickstart.cian_sandbox import Answer
from quickstart.cluster import Cluster
from quickstart.environments import NEWEST


@pytest.fixture
def announce(cian, database, driver, run_at):
    """Run a load, and return its events' extras and a way to tell it that its task succeeded."""

    def announce(hours, asset="cian_calls", **options):
        options = {"table": "calls", "account_ids": "all", "date_from": DAY, "date_to": MONTH[1], **options}
        task = CianToPostgresOperator(task_id="load", postgres_conn_id="warehouse", asset=asset, **options)
        context = run_at(hours) | {"outlet_events": OutletEventAccessors()}
        task.execute(context)
        extras = [event.extra for event in context["outlet_events"][task.outlets[0]].asset_alias_events]
        return SimpleNamespace(extras=extras, succeed=lambda: [call(context) for call in task.on_success_callback])

    return announce


def test_a_change_made_while_another_is_announced_is_not_lost(cian, announce):
    first = announce(0)
    cian.set_reports("222", DAY, [*cian.reports("222", DAY), CALL])
    announce(1)
    first.succeed()
    assert announce(2).extras == [{"cabinets": "222", "days": DAY}]


def test_each_asset_hears_once_of_its_tasks_cabinets(announce):
    called = []
    announce(0, on_success_callback=called.append).succeed()
    assert len(called) == 1
    assert announce(1).extras == []
    assert announce(2, asset="other", account_ids=["111"]).extras == [{"cabinets": "111", "days": f"{DAY},{MONTH[1]}"}]


@pytest.mark.full
@pytest.mark.parametrize("version", [NEWEST, "3.1", "2.11"])
def test_only_changes_not_yet_announced_start_the_consumer(cian, database, postgres, airflow_python, tmp_path, version):
    cluster = Cluster(tmp_path, python=airflow_python(version))
    shutil.copy(Path(__file__).parent / "dags/cian_assets.py", cluster.dags)
    kind = "dataset" if cluster.is_airflow_2 else "asset"

    def load(state, **conf):
        run_id = cluster.trigger("cian_load", conf=conf)
        assert cluster.wait_for_run("cian_load", run_id) == state
        return run_id

    def listing():
        answer = cluster.api.get(f"{kind}s/events", params={"order_by": "timestamp"})
        return answer.is_success and answer.json()  # Airflow 3.1 answers 500 until the consumer's run has started.

    def events():
        found = cluster.wait(listing, "the events")[f"{kind}_events"]
        return [(event["extra"]["cabinets"], event["extra"]["days"]) for event in found]

    with cluster:
        cluster.add_connection("cian_default", **cian.connection())
        cluster.add_connection("warehouse", **postgres.connection(database.name))
        cluster.wait_for_dag("cian_consumer")
        load("success", failing_tries=1)  # The retry finds nothing new to load.
        announced = [("111,222", ",".join(MONTH[:3]))]
        assert events() == announced
        cluster.wait(lambda: cluster.api.get("dags/cian_consumer/dagRuns").json()["dag_runs"], "the consumer's run")

        cian.set_reports("222", DAY, [*cian.reports("222", DAY), CALL])
        cian.fail(Answer.error(400, "Bad day"), times=2, cabinet="111", key=MONTH[2])
        run_id = load("failed")
        xcom = cluster.api.get(f"dags/cian_load/dagRuns/{run_id}/taskInstances/load/xcomEntries/return_value").json()
        assert "'days': 5" in str(xcom["value"])
        assert events() == announced

        for _ in range(2):
            load("success")
            assert events() == [*announced, ("222", DAY)]
