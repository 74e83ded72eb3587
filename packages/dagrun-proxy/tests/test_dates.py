from datetime import UTC, datetime, timedelta

import pendulum
import pytest
from airflow.timetables.base import TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable

from dagrun_proxy.dates import every, latest

DAY = timedelta(days=1)
CHANGES = [
    ("Europe/Berlin", "2026-03-29"),
    ("Europe/Berlin", "2026-10-25"),
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
]


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def fired(cron, zone, start, end):
    """The dates of the runs that Airflow gives a DAG with this schedule."""
    timetable, dates, last = CronTriggerTimetable(cron, timezone=zone), [], None
    restriction = TimeRestriction(start, end, catchup=True)
    while info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction):
        last = info.data_interval
        dates.append(datetime.fromtimestamp(last.end.timestamp(), UTC))
    return dates


@pytest.mark.parametrize(
    ("date", "tick"),
    [("2026-03-04T06:00", "2026-03-04T06:00"), ("2026-03-04T05:59:59.999999", "2026-03-03T06:00")],
)
def test_latest_is_the_last_tick_at_or_before_the_date(date, tick):
    assert latest("0 6 * * *")(at(date)) == at(tick)


def test_every_includes_the_start_of_its_period_and_not_the_end():
    assert every("0 */12 * * *", DAY)(at("2026-03-04")) == [at("2026-03-04"), at("2026-03-04T12:00")]
    assert every("0 */12 * * *", -DAY)(at("2026-03-04")) == [at("2026-03-03"), at("2026-03-03T12:00")]


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 2 * * *", "30 1 * * *", "30 * * * *", "0 */2 * * *"])
@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_both_agree_with_airflows_runs_across_daylight_saving(cron, zone, change):
    middle = pendulum.parse(change)
    dates = fired(cron, zone, middle.subtract(days=3), middle.add(days=3))
    for quarter in range(-8, 4 * 12):
        moment = at(change) + quarter * timedelta(minutes=15)
        assert latest(cron, zone)(moment) == max(date for date in dates if date <= moment), moment

    midnights = [pendulum.parse(change, tz=zone).add(days=offset) for offset in (-1, 0, 1)]
    expected = [date for date in dates if midnights[0] <= date < midnights[-1].add(days=1)]
    assert [tick for midnight in midnights for tick in every(cron, DAY, zone)(midnight)] == expected
    assert [tick for midnight in midnights for tick in every(cron, -DAY, zone)(midnight.add(days=1))] == expected


def test_a_period_that_starts_in_the_repeated_hour_keeps_the_tick_in_it():
    first_quarter_to_three = at("2026-10-25T00:45")
    ticks = every("30 2 * * *", timedelta(hours=26), "Europe/Berlin")(first_quarter_to_three)
    assert ticks == [at("2026-10-25T01:30"), at("2026-10-26T01:30")]


@pytest.mark.parametrize(
    ("cron", "date", "tick"),
    [
        ("*/30 0-5 * * *", "2026-03-29T01:00", "2026-03-29T01:00"),
        ("*/30 0-5 * * *", "2026-10-25T00:45", "2026-10-24T23:30"),
        pytest.param("0 * * * 1-5", "2026-10-25T23:20", "2026-10-25T23:00", id="the first hour after that weekend"),
    ],
)
def test_latest_on_a_schedule_that_pauses_around_a_change_of_the_clocks(cron, date, tick):
    assert latest(cron, "Europe/Berlin")(at(date)) == at(tick)


def test_a_day_has_25_hourly_ticks_when_the_clocks_go_back():
    assert len(every("0 * * * *", DAY, "Europe/Berlin")(at("2026-10-24T22:00"))) == 25


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: every("0 0 * * 1", DAY)(at("2026-03-04")), "has no tick from 2026-03-04"),
        (lambda: every("* * * * *", 400 * DAY)(at("2026-03-04")), "more than 10,000 ticks"),
        (lambda: every("@daily", 7), "over must be a timedelta"),
        (lambda: latest("daily"), "'daily' is not valid"),
        (lambda: latest("@daily", "Berlin"), "must be a time zone"),
        (lambda: latest("@daily")(None), "no logical date"),
    ],
)
def test_what_cannot_work_is_named(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
