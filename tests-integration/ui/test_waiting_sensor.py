"""A real collector and really waiting sensors, under a scheduler, behind a path prefix."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from ui.stage import Stage, day

from quickstart.environments import NEWEST

pytestmark = pytest.mark.full


def collect(stage):
    for conn_id in ("source", "target"):
        stage.add_connection(conn_id, **stage.connection)
    for number, state in [(-5, "success"), (-4, "success"), (-3, "success"), (-2, "failed")]:
        stage.mark(stage.trigger("daily_orders", day(number)), state, dag="daily_orders")
    stage.start_service("scheduler")
    assert stage.wait_for_run("sales_relay", stage.trigger("sales_relay")) == "success"


def all_wait(stage, run_id):
    tasks = stage.call("GET", f"dags/report/dagRuns/{run_id}/taskInstances")["task_instances"]
    states = sorted(str(task["state"]) for task in tasks)
    is_waiting = states == ["deferred", "running", "success", *["up_for_reschedule"] * 5]
    return is_waiting and "not known here" not in stage.read(f"sensor/report/poking/{run_id}")


@pytest.mark.parametrize("version", [NEWEST, "3.1"])
def test_one_click_gives_the_reason(version, airflow_python, log_in, tmp_path):
    with Stage(tmp_path, airflow_python(version), prefix="/team/airflow") as stage:
        collect(stage)
        run_id = stage.trigger("report", day(-2, hours=6))
        stage.wait(lambda: all_wait(stage, run_id), "the sensors to wait")
        page = log_in(stage)
        frame = page.frame_locator("iframe")

        def click_on(task):
            page.goto(f"{stage.url}/dags/report/runs/{quote(run_id)}/tasks/{task}")
            page.get_by_role("link", name="Why waiting?").first.click()
            return frame.get_by_role("status")

        expect(click_on("off_schedule")).to_contain_text("does not seem to produce this date: it lies 6 hours after")
        nearest = frame.get_by_role("table", name="Nearest dates")
        expect(nearest).to_contain_text(f"{day(-2):%Y-%m-%d} 00:00 6 hours earlier")
        expect(nearest.locator("tr", has_text="released").get_by_role("link", name="Source run")).to_have_count(2)
        page.screenshot(path=tmp_path / "sensor.png")

        failed = f"Upstream run {stage.runs('daily_orders')[day(-2)]['dag_run_id']} failed."
        expect(click_on("deferred")).to_have_text(failed)
        expect(click_on("mapped/mapped/1")).to_contain_text("for this date yet")
        assert failed in stage.read(f"sensor/report/mapped/{run_id}?map_index=0")
        assert failed in stage.read(f"sensor/report/poking/{run_id}")
        wrong_task = stage.read(f"sensor/report/wrong_task/{run_id}")
        assert "the task load , which this proxy does not have. Set external_task_id='done'" in wrong_task

        stage.mark(run_id, "failed", dag="report")  # ends the sensor that holds a worker
        for log in (tmp_path / "logs").glob("dag_id=report/**/*.log"):
            log.unlink()
        without_log = stage.read(f"sensor/report/wrong_task/{run_id}")
        assert "which this proxy does not have" in without_log
        assert "no poke was found in its log" in without_log
