import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect
from proxy.harness import stored
from ui.scene import REFUSAL, set_scene
from ui.stage import SOURCE, Stage, day

from dagrun_proxy.models import Problem, RunState
from dagrun_proxy.status.notes import AliasNotes, Waiting
from quickstart.environments import NEWEST

CLUSTERS = [
    pytest.param((NEWEST, False), id="newest-simple"),
    pytest.param((NEWEST, True), id="newest-fab", marks=pytest.mark.full),
    pytest.param(("3.1", True), id="3.1-fab", marks=pytest.mark.full),
]
ALIASES = ["payroll", "refunds", "customers", "shipments", "clicks", "inventory", "ledger", "orders"]


@pytest.fixture(scope="module", params=CLUSTERS)
def stage(request, tmp_path_factory, airflow_python):
    version, fab = request.param
    with Stage(tmp_path_factory.mktemp("page"), airflow_python(version), fab=fab) as stage:
        set_scene(stage)
        yield stage


@pytest.fixture
def orders(stage):
    """Lets a test rewrite the notes on `orders`, and puts them back."""
    yield lambda *waiting, **more: stage.note(
        "sales_relay", AliasNotes("orders", "daily_orders", None, waiting), **more
    )
    stage.note("sales_relay", AliasNotes("orders", "daily_orders"))


def aliases_on(stage, path="", token=None):
    return re.findall(r'href="[^"]*/alias/([^"]+)"', stage.get(path, token).text)


def test_problems_come_first_and_each_has_its_reason(stage):
    assert aliases_on(stage) == ALIASES
    page = stage.read()
    assert "1 needs attention 1 with a warning 6 in order" in page
    assert REFUSAL in page
    assert f"upstream run scheduled__{day(-1):%Y-%m-%d} failed" in page
    assert f"upstream run scheduled__{day(-1):%Y-%m-%d} has not finished" in page
    assert "the scheduler has yet to complete the proxy run" in page
    assert "Last succeeded 3 h ago Behind by 3 h" in page
    assert "released by hand" in stage.read("alias/ledger")
    assert f'href="{SOURCE}/scheduled__{day(-2):%Y-%m-%dT%H:%M}"' in stage.get("alias/orders").text


def test_search_covers_aliases_jobs_and_collectors(stage):
    assert aliases_on(stage, "?q=+ORDERS+") == ["orders"]
    assert aliases_on(stage, "?q=general_") == ["ledger"]
    assert aliases_on(stage, "?q=finance&page=99") == ["payroll", "ledger"]
    assert "No alias matches" in stage.read("?q=%25&page=x")


def test_queries_do_not_grow_with_aliases(stage):
    assert 0 < stage.queries_for("") == stage.queries_for("?q=orders") < 20


@pytest.mark.parametrize("path", ["", "alias/orders", "sensor/report/poking/any"])
def test_every_view_needs_a_login(stage, path):
    anonymous = httpx.get(f"{stage.url}/dagrun-proxy/{path}", trust_env=False)
    assert (anonymous.status_code, stage.get(path, token="wrong").status_code) == (401, 403)
    assert "daily_orders" not in anonymous.text


def test_a_date_can_be_looked_up(stage):
    page = stage.read(f"alias/orders?date={day(-2):%Y-%m-%d} 06:00")
    assert "Upstream does not seem to produce this date: it lies 6 hours after" in page
    assert f"{day(-2):%Y-%m-%d} 00:00 6 hours earlier" in page
    assert "is released" in stage.read(f"alias/orders?date={day(-2):%Y-%m-%d}T03:00%2B03:00")
    for copied in ["00:00 UTC", "00:00:00  utc "]:
        assert "is released" in stage.read(f"alias/orders?date={day(-2):%Y-%m-%d}, {copied}")
    assert [stage.get(f"alias/orders?date={date}").status_code for date in ("soon", "0001-01-01")] == [400, 400]


def test_source_text_stays_text(stage, orders):
    markup = "<img src=x onerror=alert(1)>"
    failed = Waiting(day(0), RunState.FAILED, markup, "javascript:alert(1)")
    orders(failed, problems=[Problem("source", "orders", markup)])
    for path in ["", "alias/orders", f"alias/orders?date={day(0):%Y-%m-%d}", f"?q={quote(markup)}"]:
        html = stage.get(path).text
        assert "&lt;img" in html
        assert "<img" not in html
        assert "javascript:" not in html


def test_notes_of_a_task_that_is_gone_are_ignored(stage):
    outdated = AliasNotes("orders", "outdated_job", waiting=[Waiting(day(0), RunState.FAILED, "outdated_run")])
    stage.note("sales_relay", outdated, task="renamed")
    stage.note("deleted_relay", outdated)
    assert not re.search("outdated|renamed|deleted_relay", stage.read())


def test_a_collector_that_crashed_or_is_paused_is_a_problem(stage):
    run_id = stage.trigger("sales_relay")
    stage.sql("UPDATE task_instance SET state = 'failed', end_date = ? WHERE run_id = ?", stored(day(1)), run_id)
    assert "failed before it could report" in stage.read("alias/orders")
    stage.call("DELETE", f"dags/sales_relay/dagRuns/{run_id}")
    stage.call("PATCH", "dags/sales_relay", {"is_paused": True})
    assert "The collector is paused" in stage.read("alias/orders")
    stage.call("PATCH", "dags/sales_relay", {"is_paused": False})


@pytest.mark.parametrize(
    ("minutes_due", "task_state", "is_stalled"),
    [
        (5, "queued", False),
        (30, "queued", True),
        (30, "upstream_failed", True),
        (90, "success", False),
        (90, "deferred", True),
    ],
)
def test_a_collector_whose_runs_collect_nothing_is_a_problem(stage, orders, minutes_due, task_state, is_stalled):
    orders(age=timedelta(hours=1))
    due = datetime.now(UTC) - timedelta(minutes=minutes_due)
    run_id = stage.trigger("sales_relay", run_after=due)
    stage.sql("UPDATE task_instance SET state = ? WHERE run_id = ?", task_state, run_id)
    page = stage.read("alias/orders")
    stage.sql("DELETE FROM task_instance WHERE run_id = ?", run_id)
    stage.sql("DELETE FROM dag_run WHERE run_id = ?", run_id)

    assert ("is not collecting" in page) is is_stalled


def test_a_sensor_on_several_dates_is_held_only_by_the_missing_one(stage):
    run_id = stage.trigger("weekly_report", day(-1))
    stage.sql("UPDATE task_instance SET state = 'up_for_reschedule', try_number = 1 WHERE run_id = ?", run_id)
    dates = ",".join(day(number).isoformat() for number in (-2, -1, 0))
    poke = {"timestamp": day(0).isoformat(), "event": f"Poking for tasks ['done'] in dag orders on {dates} ... "}
    log = stage.home / f"logs/dag_id=weekly_report/run_id={run_id}/task_id=all_days/attempt=1.log"
    log.parent.mkdir(parents=True)
    log.write_text(json.dumps(poke) + "\n")

    page = stage.read(f"sensor/weekly_report/all_days/{run_id}")

    assert "Waiting for 1 of 3 dates" in page
    assert "No upstream run is on record for this date yet" in page


def test_a_real_dag_is_not_taken_for_the_alias_that_has_its_name(stage, orders):
    stage.note("sales_relay", AliasNotes("daily_orders", "noted_job"))
    sensor = f"sensor/weekly_report/local/{stage.trigger('weekly_report', day(-2))}"

    assert "daily_orders , which is not a proxy DAG" in stage.read(sensor)
    assert "daily_orders" in aliases_on(stage)
    if stage._fab:
        of_real_dag = stage.token_with("can read on DAG Runs", "can read on DAG:daily_orders")
        assert aliases_on(stage, token=of_real_dag) == []


def test_a_cleared_proxy_run_is_not_shown_as_released(stage):
    stage.deliver("orders", "daily_orders", day(-30))
    run_id = stage.runs("orders")[day(-30)]["dag_run_id"]
    stage.clear(run_id, dag="orders")
    assert "Delivered; the scheduler has yet" in stage.read(f"alias/orders?date={day(-30):%Y-%m-%d}")
    stage.call("DELETE", f"dags/orders/dagRuns/{run_id}")


def test_a_sensor_that_has_not_started_is_not_guessed_at(stage):
    run_id = stage.trigger("report", day(-1))
    page = stage.read(f"sensor/report/poking/{run_id}")
    assert "are not known here" in page
    assert "it has not started" in page
    assert "is released" not in page
    assert "Proxies with a similar name: orders" in stage.read(f"sensor/report/wrong_dag/{run_id}")
    assert "not known until it starts" in stage.read(f"sensor/report/wrong_task/{run_id}")
    assert "This task is not one" in stage.read(f"sensor/report/no_sensor/{run_id}")


@pytest.mark.full
def test_a_viewer_sees_only_the_dags_that_they_may_read(stage):
    if not stage._fab:
        pytest.skip("the simple auth manager has no permissions for single DAGs")
    runs, tasks = "can read on DAG Runs", "can read on Task Instances"
    of_alias = stage.token_with(runs, tasks, "can read on DAG:payroll", "can read on DAG:report")
    assert aliases_on(stage, token=of_alias) == ["payroll"]
    assert aliases_on(stage, "?q=finance", of_alias) == []
    for path in ["", "alias/payroll"]:
        page = stage.read(path, of_alias)
        assert "had a problem with this alias" in page
        assert not re.search("_relay|ledger|was not found", page)
    assert stage.get("alias/orders", of_alias).status_code == 404
    sensor = f"sensor/report/poking/{stage.trigger('report', day(-2))}"
    assert "you may not read it" in stage.read(sensor, of_alias)
    assert "daily_orders" not in stage.read(sensor, of_alias)

    of_collector = stage.token_with(runs, tasks, "can read on DAG:finance_relay", "can read on DAG:ledger")
    assert "finance_relay collect · 1 alias " in stage.read("", of_collector)
    assert "payroll" not in stage.read("", of_collector)
    assert stage.get(sensor, of_collector).status_code == 403

    without_runs = stage.token_with("can read on DAGs")
    assert [stage.get(path, without_runs).status_code for path in ("", "alias/orders", sensor)] == [403] * 3


@pytest.mark.full
def test_in_a_browser(stage, log_in, tmp_path):
    set_scene(stage, days=10)
    page = log_in(stage)
    page.goto(stage.url)
    requested = []
    page.on("request", lambda request: request.frame.parent_frame and requested.append(request.url))
    page.get_by_role("link", name="Proxies").click()
    frame = page.frame_locator("iframe")

    frame.locator("tr", has_text="dwh.refunds").locator(".cell").last.focus()
    for key in ["ArrowLeft", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(frame.locator(":popover-open")).to_contain_text(f"customers {day(-2):%Y-%m-%d}")
    page.keyboard.press("Escape")
    frame.locator(".cell.synthetic").click()
    expect(frame.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.screenshot(path=tmp_path / "light.png")
    page.emulate_media(color_scheme="dark")
    expect(frame.locator("body")).to_have_css("background-color", "rgb(11, 17, 30)")
    page.screenshot(path=tmp_path / "dark.png")
    assert requested
    assert all(url.startswith(f"{stage.url}/dagrun-proxy/") for url in requested)

    page.keyboard.press("Escape")
    frame.locator(".cell.failed").click()
    page.context.route(f"{SOURCE}/**", lambda route: route.fulfill(body="The source"))
    with page.context.expect_page() as opened:
        frame.get_by_role("link", name="Source run").click()
    expect(opened.value).to_have_url(f"{SOURCE}/scheduled__{day(-1):%Y-%m-%d}")
    frame.get_by_role("link", name="Proxy run").click()
    expect(page).to_have_url(re.compile("/dags/refunds/runs/dagrun_proxy__"))


@pytest.mark.full
def test_the_tab_does_no_harm_on_a_task_that_is_no_sensor(stage, log_in, tmp_path):
    run_id = stage.trigger("report", day(-3))
    page = log_in(stage)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{stage.url}/dags/report/runs/{quote(run_id)}/tasks/no_sensor/details")
    expect(page.get_by_role("cell", name="EmptyOperator")).to_be_visible()
    tab = page.get_by_role("link", name="Why waiting?")
    if not stage.call("GET", "version")["version"].startswith("3.1."):
        expect(tab).to_have_count(0)
        return

    tab.click()  # Airflow 3.1 shows a plugin's tab on every task
    expect(page.frame_locator("iframe").get_by_role("status")).to_contain_text("This task is not one")
    page.screenshot(path=tmp_path / "no_sensor.png")
    assert errors == []
