"""The rounds of a watch and its trigger, on a clock that the test moves."""

import asyncio
import json
from contextlib import ExitStack
from datetime import timedelta

import pytest
from airflow.sdk import DAG
from asgiref.sync import async_to_sync
from model.scenes import TICK, finish, released
from model.shorthand import collector, day, follow
from model.world import task_context

from dagrun_proxy.dags import build_relay_dags
from dagrun_proxy.errors import CollectionError, FinalCollectionError
from dagrun_proxy.triggers.source import _Poller

try:
    from airflow.sdk.exceptions import TaskDeferred
except ImportError:  # Airflow 3.1
    from airflow.exceptions import TaskDeferred

SECOND = timedelta(seconds=1)


class Watch(ExitStack):
    """A watching collector's run. `deferral` is `None` once it has ended with `result`."""

    def __init__(self, world, *subscriptions, schedule="*/5 * * * *", context=None, **settings):
        super().__init__()
        with DAG("relay", schedule=schedule):
            self.operator = collector(*subscriptions, watch=True, **settings)
        self.context = context or task_context(world.now, world.now)
        self._call(self.operator.execute, self.context)

    def poll(self):
        return self._poller.poll()

    @property
    def pause(self):
        return self._poller.pause

    def resume(self, method=None):
        arguments = {"error": "Trigger timeout"} if method else self.deferral.kwargs | {"event": "news"}
        self._call(self.operator.resume_execution, method or self.deferral.method_name, arguments, self.context)

    def _call(self, method, *arguments):
        self.deferral = self.result = None
        try:
            self.result = method(*arguments)
        except TaskDeferred as deferral:
            self.deferral = deferral
            self._poller = _Poller(deferral.trigger.watch, self)


def test_a_watch_delivers_in_rounds_until_the_next_run_is_due(world):
    world.now -= SECOND
    finish(world, day(1), "success")
    world.now += SECOND
    watch = Watch(world)
    assert (released(world), watch.poll()) == ([1], None)
    assert TICK < watch.deferral.timeout <= TICK + 60 * SECOND

    for number in (2, 3):
        world.now += 10 * SECOND
        finish(world, day(number), "success")
        assert watch.poll() == f"a changed at {day(number).isoformat()}"
        watch.resume()
        assert (released(world)[-1], watch.poll()) == (number, None)

    world.now += TICK
    watch.resume()
    assert (watch.deferral, watch.result["created"], watch.result["observed"]) == (None, 3, 1)


def test_an_idle_poll_takes_three_requests_and_only_a_changed_state_counts(world):
    world.source.add_dag("unfollowed", {"load": [-1]})
    first = finish(world, day(1), "success")
    watch = Watch(world)
    watch.poll()

    finish(world, day(1), "success", dag_id="unfollowed")
    second_try = finish(world, day(1.5), "running", interval=(day(1), day(2)))
    before = world.requests
    assert (watch.poll(), world.requests - before) == (None, 3)
    world.now += 2 * TICK
    world.source.set_state(second_try, "failed")
    assert watch.poll() is None
    world.source.clear(first)
    assert watch.poll() is not None


def test_a_failing_source_is_asked_less_and_less_often(world):
    watch = Watch(world)
    world.outages["source"] = 10**6
    pauses = [watch.poll() or watch.pause for _ in range(6)]
    world.outages["source"] = 0
    assert [*pauses, watch.poll() or watch.pause] == [4, 8, 16, 32, 60, 60, 2]


def test_one_aliass_problem_does_not_end_the_watch_and_fails_the_task_at_its_end(world):
    world.target.add_dag("b", {"done": [-1]}, ["dagrun-proxy"])
    watch = Watch(world, follow(), follow("ordrs", "b"))
    finish(world, day(1), "success")
    assert watch.poll()
    watch.resume()
    assert (released(world), watch.poll()) == ([1], None)

    world.now += TICK
    with pytest.raises(FinalCollectionError, match="'ordrs' was not found"):
        watch.resume()


def test_a_collector_with_nothing_that_works_fails_at_once(world):
    with pytest.raises(CollectionError, match="'ordrs' was not found"):
        Watch(world, follow("ordrs"))


def test_after_a_timeout_it_collects_once_and_ends(world):
    watch = Watch(world)
    finish(world, day(1), "success")
    watch.resume("__fail__")
    assert (watch.deferral, watch.result["created"], released(world)) == (None, 1, [1])


def test_lookback_applies_to_the_first_round_only(world):
    watch = Watch(world, lookback_seconds=3600, resync_days=0)
    world.now -= 4 * TICK
    finish(world, day(1), "success")
    world.now += 4 * TICK
    watch.resume()
    assert released(world) == []
    Watch(world, lookback_seconds=3600, resync_days=0)
    assert released(world) == [1]


@pytest.mark.parametrize("case", ["backfill", "overdue", "plain", "unscheduled", "no triggerer"])
def test_it_collects_once_where_a_watch_has_no_place(world, case):
    then = world.now - TICK
    contexts = {
        "backfill": task_context(world.now, world.now, "backfill"),
        "overdue": task_context(then, then),
        "plain": {"data_interval_start": then, "data_interval_end": world.now},
    }
    if case == "no triggerer":
        world.target._routes.insert(0, ("GET", "/monitor/health", lambda query: {"triggerer": {"status": None}}))
    schedule = None if case == "unscheduled" else "*/5 * * * *"

    watch = Watch(world, schedule=schedule, context=contexts.get(case))

    assert (watch.deferral, watch.result["created"]) == (None, 0)


def test_the_trigger_carries_no_metadata_and_fires_with_the_change(world):
    trigger = Watch(world, follow(metadata={"token": "hunter2"})).deferral.trigger
    path, arguments = trigger.serialize()
    assert (path, "hunter2" in json.dumps(arguments)) == ("dagrun_proxy.triggers.source.SourceChangedTrigger", False)
    finish(world, day(1), "success")

    async def first_event():
        return await anext(type(trigger)(**arguments).run())

    assert asyncio.run(first_event()).payload == f"a changed at {day(1).isoformat()}"


def test_the_triggers_calls_to_airflow_return_to_its_own_loop(world, monkeypatch):
    """Airflow 3.1 sends them with `async_to_sync`, and its channel breaks on any other loop."""
    loops = []

    async def note_the_loop():
        loops.append(asyncio.get_running_loop())

    def poll(self):
        async_to_sync(note_the_loop)()
        return "a change"

    async def run(trigger):
        await note_the_loop()
        await anext(trigger.run())

    trigger = Watch(world).deferral.trigger
    monkeypatch.setattr("dagrun_proxy.triggers.source._Poller.poll", poll)
    asyncio.run(run(trigger))
    assert loops[0] is loops[1]


def test_a_cancelled_trigger_lets_its_call_to_airflow_finish(world, monkeypatch):
    """An answer that is left unread would break Airflow 3.1's channel too."""
    asked, answered, read = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def ask():
        asked.set()
        await answered.wait()
        read.set()

    async def run(trigger):
        running = asyncio.ensure_future(anext(trigger.run()))
        await asked.wait()
        running.cancel()
        await asyncio.wait([running], timeout=5)
        answered.set()
        await asyncio.wait_for(read.wait(), 5)
        return running.cancelled()

    trigger = Watch(world).deferral.trigger
    monkeypatch.setattr("dagrun_proxy.triggers.source._Poller.poll", lambda self: async_to_sync(ask)())
    assert asyncio.run(run(trigger))


@pytest.mark.parametrize(
    ("settings", "watches"),
    [
        ({}, True),
        ({"watch": False}, False),
        ({"schedule": "*/5 * * * *"}, False),
        ({"pool": "scarce"}, False),
        ({"pool": "scarce", "schedule": "@hourly", "watch": True}, True),
        ({"origin": "awesome_execution"}, False),
        ({"origin": "awesome_execution", "watch": True}, True),
    ],
)
def test_which_relays_watch(settings, watches):
    dags = build_relay_dags("relay", conn_id="s", target_conn_id="t", subscriptions=["a"], **settings)
    assert dags["relay"].tasks[0].watch is watches


def test_a_source_that_only_the_worker_cannot_read_does_not_resume_it_in_a_loop(world):
    finish(world, day(1), "success")
    watch = Watch(world)
    world.outages["source"] = 10**6
    watch.resume()
    world.outages["source"] = 0

    assert (watch.poll(), watch.deferral.timeout) == (None, 120 * SECOND)
    watch.resume()
    finish(world, day(2), "success")
    assert watch.poll()


def test_an_alias_that_fails_in_a_poll_rests_for_a_minute_while_the_others_are_watched(world):
    world.source.add_dag("payments", {"load": [-1]})
    world.target.add_dag("b", {"done": [-1]}, ["dagrun-proxy"])
    watch = Watch(world, follow(), follow("payments", "b", "load"))
    world.source._routes[:] = [route for route in world.source._routes if "taskInstances" not in route[1]]
    watch.poll()

    before = world.requests
    assert (watch.poll(), world.requests - before, watch.pause) == (None, 3, 2)


def test_a_problem_of_the_resync_survives_a_trigger_error(world):
    world.now -= 100 * TICK
    finish(world, day(1), "success")
    world.target.mark(world.target.create("a", "by_hand", day(1)), "failed")
    world.now += 100 * TICK
    watch = Watch(world)
    with pytest.raises(FinalCollectionError, match="the failed run 'by_hand' holds that date"):
        watch.resume("__fail__")


def test_an_edit_during_a_watch_is_resynced_by_the_next_round(world):
    world.now -= 100 * TICK
    finish(world, day(1), "success")
    world.now += 100 * TICK
    watch = Watch(world)
    watch.operator.settings = collector(follow(partition_by="data_interval_end")).settings
    watch.resume()
    assert released(world) == [2]
