import json
from datetime import UTC, datetime, timedelta

import pytest
from airflow.sdk import DAG
from airflow.timetables.trigger import CronTriggerTimetable, MultipleCronTriggerTimetable
from dateutil.relativedelta import relativedelta

from dagrun_proxy.engine.marks import parse_marks
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.engine.window import Coverage
from dagrun_proxy.models import ObservationWindow
from dagrun_proxy.operators.cadence import next_run_after, period_before

HOUR = timedelta(hours=1)


def at(hour):
    return datetime(2026, 3, 30, tzinfo=UTC) + hour * HOUR


def test_a_window_reaches_back_to_the_mark_and_then_by_the_lookback():
    coverage = Coverage(at(9), at(10), lookback=HOUR, began=at(10))
    assert [coverage.window(mark) for mark in (None, at(4), at(12))] == [
        ObservationWindow(at(start), at(10)) for start in (8, 3, 8)
    ]


@pytest.mark.parametrize(
    ("end", "used", "saved", "expected"),
    [
        pytest.param(10, 4, 4, at(10), id="to the window's end"),
        pytest.param(30, 4, 4, at(20) - timedelta(minutes=5), id="short of now"),
        pytest.param(None, 4, 4, at(20) - timedelta(minutes=5), id="open-ended"),
        pytest.param(10, 15, 15, at(15), id="an old window"),
        pytest.param(10, 4, 1, at(1), id="set back meanwhile"),
        pytest.param(10, 4, 25, at(20) - timedelta(minutes=5), id="overtaken meanwhile"),
    ],
)
def test_the_next_mark(end, used, saved, expected):
    coverage = Coverage(at(9), end and at(end), lookback=HOUR, began=at(20))
    assert coverage.next_mark(at(used), at(saved)) == expected


@pytest.mark.parametrize(
    ("schedule", "hour", "hours"),
    [
        ("0 * * * *", 5, 1),
        ("@daily", 5.5, 24),
        ("0 0 * * 1-5", 0, 72),  # a Monday
        (timedelta(hours=7), 0, 7),
        (relativedelta(months=1), 0, 30 * 24),
        (CronTriggerTimetable("0 2 * * *", timezone="Europe/London"), 1, 24),
        (CronTriggerTimetable("0 0 * * *", timezone="Europe/Berlin"), -2, 23),
        (CronTriggerTimetable("0 * * * *", timezone="Europe/Berlin"), -23, 1),  # the hour before does not exist
        (MultipleCronTriggerTimetable("0 * * * *", "0 */6 * * *", timezone="UTC"), 0, 6),
        (None, 0, None),
    ],
)
def test_a_schedules_period(schedule, hour, hours):
    assert period_before(at(hour), DAG("relay", schedule=schedule).timetable) == (hours and hours * HOUR)


def test_marks_are_read_as_people_edit_them():
    def load(**typed):
        entries = [{"alias": alias, "mark": mark} for alias, mark in typed.items()]
        return {alias: entry.mark for alias, entry in parse_marks(json.dumps({"marks": entries}), "key").items()}

    assert load() == {}
    assert load(a="2026-03-30", b=" 2026-03-30 05:00+03:00") == {"a": at(0), "b": at(2)}
    with pytest.raises(ValueError, match=r"the Variable 'key' must look like .*YESTERDAY"):
        load(a="yesterday")


def test_each_collector_task_has_its_own_variable_under_a_key_that_never_changes():
    tasks = [("a.b", "c"), ("a", "b.c"), ("a", "b.c", 0)]
    assert len({CollectorTask(*task).marks_key for task in tasks}) == len(tasks)
    assert CollectorTask("relay", "collect", -1).marks_key == "dagrun_marks_d72b2f2edac79f58"


@pytest.mark.parametrize(
    ("schedule", "hour", "expected"),
    [
        ("0 * * * *", 5, 6),
        ("0 0 * * 1-5", 4 * 24, 7 * 24),  # from a Friday
        (timedelta(hours=7), 1, 8),
        (CronTriggerTimetable("0 0 * * *", timezone="Europe/Berlin"), -25, -2),
        (MultipleCronTriggerTimetable("0 * * * *", "0 */6 * * *", timezone="UTC"), 0, 1),
        (None, 0, None),
    ],
)
def test_a_schedules_next_run(schedule, hour, expected):
    assert next_run_after(at(hour), DAG("relay", schedule=schedule).timetable) == (expected and at(expected))
