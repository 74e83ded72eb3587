from datetime import UTC, datetime, timedelta
from itertools import product

import pendulum
import pytest
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from dagrun_proxy.engine.plan.planner import plan
from dagrun_proxy.engine.plan.steps import Action, ProxyRun, ProxyState
from dagrun_proxy.engine.plan.synthesis import find_gaps
from dagrun_proxy.engine.plan.table import decide, deciding_run
from dagrun_proxy.models import ExternalRunEvent, MissingDAGRunPolicy, RunState, Subscription

GREEN = ProxyRun("run", ProxyState.GREEN)


def day(number):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=number - 1)


def run(date, state="success", ended=1, **fields):
    return ExternalRunEvent("airflow", "a", "job", f"{state}{ended}", date, day(ended), state=RunState(state), **fields)


def synthesising(most=7, cron="0 0 * * *", zone="UTC", **fields):
    return Subscription("a", "job", missing_dagrun_policy=MissingDAGRunPolicy("synthesize", cron, zone, most), **fields)


def planned(subscription, runs, target=None):
    source, target = {subscription.partition_of(each): [each] for each in runs}, target or {}
    return plan(subscription, source, target, find_gaps(subscription, source, target))


def synthesised(steps):
    return [step.partition for step in steps if step.action is Action.SYNTHESISE]


@pytest.mark.parametrize(
    ("source", "mirror", "withdraw", "row"),
    [
        # Columns: no run, green, failed, half mirrored, foreign, foreign and failed, task skipped.
        ("success", False, True, "create keep replace replace keep blocked repair"),
        ("success", True, False, "create keep replace replace keep blocked repair"),
        ("unfinished", True, True, "wait withdraw withdraw withdraw keep keep withdraw"),
        ("unfinished", True, False, "wait keep keep keep keep keep keep"),
        ("failed", False, True, "wait withdraw keep mirror keep keep withdraw"),
        ("failed", True, True, "mirror mirror keep mirror keep keep mirror"),
        ("failed", True, False, "mirror keep keep mirror keep keep keep"),
        (None, True, True, "wait keep keep mirror keep keep repair"),
    ],
)
def test_the_state_table(source, mirror, withdraw, row):
    state = source and RunState(source)
    assert [decide(state, target, mirror=mirror, withdraw=withdraw) for target in (None, *ProxyState)] == row.split()


def test_only_a_success_turns_a_proxy_green_and_nobody_elses_run_is_touched():
    for source, target, mirror, withdraw in product((None, *RunState), (None, *ProxyState), *[(True, False)] * 2):
        action = decide(source, target, mirror=mirror, withdraw=withdraw)
        assert source is RunState.SUCCESS or action not in (Action.CREATE, Action.REPLACE)
        assert not (action.writes and target in (ProxyState.FOREIGN, ProxyState.FOREIGN_FAILED))


def test_a_partition_takes_the_best_state_and_the_latest_run_in_it():
    runs = [
        run(day(1), "success", 2),
        run(day(1), "success", 1),
        run(day(1), "unfinished", 3),
        run(day(1), "failed", 4),
    ]
    deciding = [deciding_run(Subscription("a", "job"), runs[index:]) for index in range(5)]
    assert deciding == [*runs, None]


def test_the_limit_applies_to_each_gap_and_counts_only_absent_partitions():
    runs = [run(day(1)), run(day(2), "failed"), run(day(3), "failed"), run(day(6)), run(day(10)), run(day(13))]

    steps, problems = planned(synthesising(most=2), runs)

    assert synthesised(steps) == [day(4), day(5), day(11), day(12)]
    assert [step.partition for step in steps if step.action is Action.CREATE] == [day(1), day(6), day(10), day(13)]
    assert ["between 2026-03-06T00:00:00+00:00 and 2026-03-10" in each.reason for each in problems] == [True]


def test_existing_proxies_bound_a_gap_and_a_failed_one_only_takes_its_date():
    target = {day(1): GREEN, day(20): GREEN, day(22): ProxyRun("run", ProxyState.FAILED)}
    steps, problems = planned(synthesising(most=2), [run(day(1)), run(day(24))], target)
    assert (synthesised(steps), problems) == ([day(21), day(23)], [])


def test_a_huge_gap_is_refused_without_being_walked():
    baseline = {datetime(1970, 1, 1, tzinfo=UTC): GREEN}
    steps, [problem] = planned(synthesising(most=10**9, cron="* * * * *"), [run(day(1))], baseline)
    assert (synthesised(steps), "more than 10,000" in problem.reason) == ([], True)


def test_a_synthetic_interval_follows_partition_by():
    runs = [run(day(number), data_interval_start=day(number), data_interval_end=day(number + 1)) for number in (1, 3)]
    for key, partition in [("data_interval_start", day(2)), ("data_interval_end", day(3))]:
        steps, _ = planned(synthesising(partition_by=key), runs)
        assert (steps[1].partition, steps[1].interval) == (partition, (day(2), day(3)))


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 2 * * *", "30 1 * * *", "30 * * * *", "0 */2 * * *", "@daily"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2026-10-25"),
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2026-11-01"),
    ],
)
def test_synthesis_agrees_with_airflows_timetable_across_daylight_saving(cron, zone, change):
    timetable, middle = CronDataIntervalTimetable(cron, zone), pendulum.parse(change)
    restriction = TimeRestriction(middle.subtract(days=2), middle.add(days=3), catchup=True)
    scheduled, last = [], None
    while info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction):
        last = info.data_interval
        scheduled.append(datetime.fromtimestamp(last.start.timestamp(), UTC))

    # Each partition takes its turn as a boundary, the ones inside the change too.
    for observed in ([scheduled[0], scheduled[-1]], [*scheduled[::2], scheduled[-1]], [scheduled[0], *scheduled[1::2]]):
        steps, problems = planned(synthesising(1000, cron, zone), map(run, observed))
        assert ([step.partition for step in steps], problems) == ([d for d in scheduled if d <= observed[-1]], [])
