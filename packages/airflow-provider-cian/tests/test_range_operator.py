import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from threading import Barrier

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian._compat import AirflowFailException
from airflow_provider_cian.collection.days import today_in_moscow
from airflow_provider_cian.collection.worker import DAYS_IN_FLIGHT
from quickstart.cian_sandbox import NEWBUILDING, REPORTS, Answer

LOOKBACK = {"date_from": None, "date_to": ""}


def test_many_cabinets_with_the_fewest_requests(cian, run_range, run_day, context):
    cian.set_reports("222", "2026-03-03", [])
    results = run_range(account_ids="all")
    days = [(cabinet, f"2026-03-0{day}") for cabinet in cian.tokens for day in range(1, 6)]
    days.remove(("222", "2026-03-03"))
    assert [(result["account_id"], result["date"]) for result in results] == days
    assert context["ti"].pushed == {"empty_days": [{"date": "2026-03-03", "account_id": "222"}]}
    assert (cian.count(path=REPORTS), cian.count(path=NEWBUILDING)) == (15, 9)
    content = Path(results[0]["path"]).read_bytes()
    assert results[0] == run_day(account_id="111") | {"account_id": "111", "rows": 6}
    assert Path(results[0]["path"]).read_bytes() == content


def test_cabinets_and_days_overlap(cian, run_range, monkeypatch):
    """No answer is given until every cabinet has several days in flight."""
    together, answer = Barrier(3 * DAYS_IN_FLIGHT, timeout=10), cian.answer

    def wait_for_the_others(target, authorization):
        if REPORTS in target:
            together.wait()
        return answer(target, authorization)

    monkeypatch.setattr(cian, "answer", wait_for_the_others)
    assert len(run_range(account_ids="all", date_to=f"2026-03-0{DAYS_IN_FLIGHT}")) == 3 * DAYS_IN_FLIGHT


@pytest.mark.parametrize(
    ("given", "labels"), [(None, ["111"]), (222, ["222"]), ([333, " 222", "333"], ["333", "222"]), (" ALL", None)]
)
def test_account_ids(cian, run_range, given, labels):
    results = run_range(account_ids=given, date_to="01.03.2026")
    assert [result["account_id"] for result in results] == (labels or list(cian.tokens))


def test_all_does_not_leave_out_a_cabinet_in_password(cian, connect, run_range):
    connect(**cian.connection("111"), extra={"accounts": [{"id": "222", "token": cian.tokens["222"]}]})
    with pytest.raises(AirflowFailException, match="Password holds a token that is not among them"):
        run_range(account_ids="all")


def test_all_of_no_accounts_is_an_error(cian, connect, run_range):
    connect(**cian.connection("111"))
    with pytest.raises(AirflowException, match="selects no cabinet"):
        run_range(account_ids="all")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"date_to": "2026-02-28"}, "is after"),
        ({"date_to": "9999-12-31"}, "ten years"),
        ({"date_to": "soon"}, "date_to must be a day"),
        ({"date_to": None}, "Give either"),
        ({"lookback_days": 3}, "Give either"),
        (LOOKBACK | {"lookback_days": 0}, "whole number"),
        (LOOKBACK | {"lookback_days": "a month"}, "whole number"),
        (LOOKBACK | {"lookback_days": 10**12}, "ten years"),
        (LOOKBACK | {"lookback_months": 120}, "ten years"),
        (LOOKBACK | {"lookback_months": 1, "lookback_days": 1}, "Give either"),
        ({"account_ids": []}, "selects no cabinet"),
        ({"account_ids": ["a.b", "a/b"]}, "sanitise alike"),
        ({"account_ids": "111, 222"}, "must be a list"),
        ({"account_ids": "['111']"}, "render_template_as_native_obj"),
    ],
)
def test_bad_ranges_are_refused_before_any_request(cian, run_range, context, options, cause):
    context["logical_date"] = context["dag_run"].start_date
    with pytest.raises(AirflowFailException, match=cause):
        run_range(**options)
    assert cian.count() == 0


@pytest.mark.parametrize("kind", ["manual", "no logical date", "scheduled on Airflow 2"])
def test_lookback_ends_the_day_before_in_moscow(run_range, context, kind):
    due = datetime(2026, 3, 4, 21, 30, tzinfo=timezone.utc)  # The fifth, in Moscow.
    if kind == "manual":
        context.update(logical_date=due, data_interval_end=due - timedelta(days=9))
    elif kind == "no logical date":
        context["dag_run"].run_after = due
    else:
        context["dag_run"].run_type = "scheduled"
        context.update(logical_date=due - timedelta(days=1), data_interval_end=due)
    assert [result["date"] for result in run_range(**LOOKBACK, lookback_days=" 2")] == ["2026-03-03", "2026-03-04"]


@pytest.fixture
def after_a_failed_try(cian, run_range, tmp_path):
    cian.fail("500", times=4, cabinet="222", key="2026-03-02")
    summary = r"1 of 15 .*\n- Connection '\w+', cabinet '222': .*500.*\n  on 2026-03-02$"
    with pytest.raises(AirflowException, match=summary) as caught:
        run_range(account_ids="all")
    assert not isinstance(caught.value, AirflowFailException)
    assert len(list(tmp_path.rglob("*.json"))) == 14
    cian.requests.clear()


def test_a_retry_fetches_what_is_missing_and_a_clear_everything(after_a_failed_try, cian, run_range, context, tmp_path):
    context["ti"].try_number = 2
    (tmp_path / "333/manual__1/2026-03-05.json").unlink()
    resumed = run_range(account_ids="all")
    assert sorted((r.cabinet, r.key) for r in cian.requests) == [("222", "2026-03-02"), ("333", "2026-03-05")]
    assert run_range(account_ids="all") == resumed
    assert cian.count(path=REPORTS) == 2 + 15


@pytest.mark.parametrize("change", ["start", "run", "map_index", "layout", "a try on another host"])
def test_progress_belongs_to_one_task_instance(after_a_failed_try, cian, run_range, context, change):
    context["ti"].try_number = 3 if change == "a try on another host" else 2
    context["dag_run"].start_date += timedelta(seconds=change == "start")
    context["run_id"] += "x" * (change == "run")
    context["ti"].map_index += change == "map_index"
    run_range(account_ids="all", add_account_id=change == "layout")
    assert cian.count(path=REPORTS) == 15


def test_the_snapshot_time_in_xcom_is_the_one_in_the_files(run_range, context, rows_of):
    in_files = {row["snapshot_ts"] for day in run_range(add_snapshot_ts=True) for row in rows_of(day)}
    assert in_files == {context["ti"].pushed["snapshot_ts"]} == {"2026-03-10T01:02:03"}


def test_bad_cabinets_do_not_stop_the_others(cian, run_range, tmp_path):
    cian.tokens["222"] = "rotated"
    with pytest.raises(AirflowFailException, match=r"(?s)60 of 90 .*'999' is not in Extra.*cabinet '222'.*401"):
        run_range(account_ids=["222", "999", "111"], date_to="2026-03-30")
    assert len(list(tmp_path.glob("111/*/*.json"))) == 30
    assert cian.count(status=401) <= DAYS_IN_FLIGHT


def test_a_failed_name_fails_its_days_and_is_asked_for_again(cian, run_range, rows_of):
    cian.fail("500", times=4, key="5002")
    with pytest.raises(AirflowException, match=r"building 5002 .*get-newbuilding") as caught:
        run_range(date_to="2026-03-20")
    assert int(str(caught.value).split()[0]) <= DAYS_IN_FLIGHT
    assert {row["newbuilding_name"] for day in run_range() for row in rows_of(day)} == set(cian.names.values())


def test_a_timeout_stops_the_requests_and_the_writes(cian, run_range, monkeypatch, tmp_path):
    def time_out(jobs):
        raise KeyboardInterrupt

    cian.latency = 0.2
    monkeypatch.setattr("airflow_provider_cian.collection.collector.as_completed", time_out)
    with pytest.raises(KeyboardInterrupt):
        run_range(date_to="2026-03-30")
    time.sleep(0.5)
    assert cian.count() <= DAYS_IN_FLIGHT
    assert list(tmp_path.iterdir()) == []


def test_future_days_are_neither_fetched_nor_listed_as_empty(cian, run_range, context):
    today = today_in_moscow()
    results = run_range(date_from=today, date_to=today + timedelta(days=5))
    assert [result["date"] for result in results] == [str(today)]
    assert (context["ti"].pushed, cian.count(path=REPORTS)) == ({"empty_days": []}, 1)


def test_lookback_months_reaches_the_operator(run_range, context):
    context["logical_date"] = context["dag_run"].start_date
    results = run_range(**LOOKBACK, lookback_months=1)
    assert (results[0]["date"], results[-1]["date"], len(results)) == ("2026-02-01", "2026-03-09", 37)


def test_what_was_delivered_is_pushed_before_failing(cian, run_range, context):
    cian.set_reports("111", "2026-03-02", [])
    cian.fail(Answer.error(400, "Bad day"), key="2026-03-04")
    with pytest.raises(AirflowException, match="1 of 5"):
        run_range()
    pushed = context["ti"].pushed
    assert [file["date"] for file in pushed["return_value"]] == ["2026-03-01", "2026-03-03", "2026-03-05"]
    assert pushed["empty_days"] == [{"date": "2026-03-02", "account_id": "111"}]
