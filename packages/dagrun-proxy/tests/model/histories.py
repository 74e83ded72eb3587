"""A state machine of histories. Whatever happens at the source, to collections and between them, the promise holds."""

import hashlib
import json
import sys
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from model.memory import FINISHED
from model.shorthand import DAY, collector, day, follow, synthesize
from model.world import Collection, World, task_context

DAYS = [day(number) for number in range(1, 5)]
SUBSCRIPTIONS = [
    follow(alias="plain"),
    follow(alias="mirror", mirror_failures=True),
    follow(alias="task", task="load", mirror_failures=True),
    follow(alias="synthetic", **synthesize()),
    follow(alias="real_dag"),  # a mistake that every collection must report, and work around
]
ALIASES = ["plain", "mirror", "task", "synthetic"]
MIRRORING = ["mirror", "task"]
PERIOD = timedelta(minutes=5)

days = st.sampled_from(DAYS)
verdicts = st.sampled_from(["success", "failed"])
picks = st.integers(0, 11)
services = st.sampled_from(["source", "target", "variables"])
kinds = st.sampled_from(["cron", "interval", "late", "dateless", "backfill", "plain"])


def pick(items, number):
    return items[number % len(items)]


def expected_run_id(alias, date):
    return "dagrun_proxy__" + hashlib.sha256(f"{alias}:{date.isoformat()}".encode()).hexdigest()[:32]


def releases(proxy):
    """Whether a sensor on this run passes now, or will with nothing more than a scheduler's work."""
    [task] = proxy.tasks
    return task.state == "success" or (proxy.state not in FINISHED and proxy.run_after.year < 2038)


class Histories(RuleBasedStateMachine):
    world = None

    @initialize(
        version=st.sampled_from(["v2", "v1"]),
        page_size=st.sampled_from([1000, 2, 1]),
        seed=picks,
        resync_days=st.sampled_from([0, 7]),
        past=st.lists(st.tuples(days, verdicts), max_size=4),
    )
    def begin(self, version, page_size, seed, past, resync_days):
        self.world = World(version, seed).__enter__()
        self.source, self.target = self.world.source, self.world.target
        self.source.add_dag("orders", {"load": [0, 1]})
        self.target.add_dag("real_dag", {"work": [-1]})
        for alias in ALIASES:
            self.target.add_dag(alias, {"done": [-1]}, ["dagrun-proxy"])
        self.operator = collector(*SUBSCRIPTIONS, page_size=page_size, resync_days=resync_days)
        self.world.on_write = self.check_write
        self.running = []
        self.began = self.world.now
        self.succeeded = set()  # every (alias, partition) that ever has
        self.occupied = set()  # partitions that have had a run ever since before the running collections began
        self.purged = set()
        self.foreign = {}
        self.faults = []
        for date, verdict in past:
            self.source_runs(date, False, verdict)
        self.clean_collection()

    def teardown(self):
        try:
            if self.world and not sys.exception():
                self.clean_collection_converges()
        finally:
            self.close()

    def close(self):
        if self.world:
            self.world.close()

    # What the requirements say, worked out apart from the package.

    def runs(self):
        return list(self.source.runs["orders"].values())

    def source_state(self, alias, date):
        states = set()
        for run in self.runs():
            if run.data_interval_start == date:
                parts = {task.state for task in run.tasks} if alias == "task" else {run.state}
                finished = parts <= set(FINISHED)
                states.add("success" if parts == {"success"} else "failed" if finished else "unfinished")
        return next((state for state in ("success", "unfinished", "failed") if state in states), "absent")

    def proxy(self, alias, date):
        return next((run for run in self.target.runs[alias].values() if run.logical_date == date), None)

    def note_source(self):
        self.succeeded |= {(a, date) for a in ALIASES for date in DAYS if self.source_state(a, date) == "success"}
        present = {run.data_interval_start for run in self.runs()}
        self.occupied = self.occupied & present if self.running else present

    # The source.

    @rule(date=days, manual=st.booleans(), verdict=st.none() | verdicts)
    def source_runs(self, date, manual, verdict):
        # A manual run has a later logical date, and shares the partition.
        logical_date = date + DAY + timedelta(hours=7) if manual else date
        if (run_id := logical_date.isoformat()) not in self.source.runs["orders"]:
            run = self.source.create("orders", run_id, logical_date, (date, date + DAY))
            self.source.set_state(run, "running")
            if verdict:
                self.finish(run, verdict)
        self.note_source()

    def finish(self, run, verdict):
        for row in (*run.tasks, run):
            if row.state not in FINISHED:
                self.source.set_state(row, verdict)

    @rule(date=days, verdict=verdicts)
    def source_reruns(self, date, verdict):
        if run := self.source.runs["orders"].get(date.isoformat()):
            self.source.clear(run)
            self.finish(run, verdict)
        self.source_runs(date, False, verdict)

    @precondition(runs)
    @rule(number=picks, verdict=verdicts)
    def source_run_finishes(self, number, verdict):
        self.finish(pick(self.runs(), number), verdict)
        self.note_source()

    @precondition(runs)
    @rule(number=picks)
    def source_run_is_cleared(self, number):
        self.source.clear(pick(self.runs(), number))

    @precondition(runs)
    @rule(number=picks, verdict=verdicts)
    def source_run_is_marked_by_hand(self, number, verdict):
        self.source.mark(pick(self.runs(), number), verdict)
        self.note_source()

    @precondition(runs)
    @rule(number=picks, index=st.integers(0, 1), state=st.none() | verdicts)
    def source_task_is_marked_or_cleared(self, number, index, state):
        self.source.set_state(pick(self.runs(), number).tasks[index], state)
        self.note_source()

    @precondition(runs)
    @rule(number=picks)
    def source_run_is_purged(self, number):
        run = pick(self.runs(), number)
        self.source.remove(run)
        self.purged.add(run.data_interval_start)
        self.note_source()

    # Time, the target's scheduler, and the people on call.

    @rule(minutes=st.sampled_from([1, 6, 20, 2000]))
    def time_passes(self, minutes):
        self.world.now += timedelta(minutes=minutes)

    @rule(completes=st.booleans())
    def target_scheduler_works(self, completes):
        for run in [run for runs in self.target.runs.values() for run in runs.values()]:
            if run.state not in FINISHED and run.run_after <= self.world.now:
                self.target.set_state(run, "running")
                if completes:
                    self.target.set_state(run.tasks[0], run.tasks[0].state or "success")
                    self.target.set_state(run, run.tasks[0].state)

    @rule(alias=st.sampled_from(ALIASES), date=days)
    def someone_triggers_a_proxy(self, alias, date):
        if not self.proxy(alias, date):
            self.foreign[alias, date] = self.target.create(alias, f"manual__{date:%d}", date)

    # The API has no conditional delete, so a release in the moment between a read and a delete cannot be seen.
    @precondition(lambda self: not self.running)
    @rule(alias=st.sampled_from(MIRRORING), date=days)
    def someone_releases_a_mirrored_failure(self, alias, date):
        if (proxy := self.proxy(alias, date)) and proxy.state == "failed" and proxy.conf["mirrored_failure"]:
            self.target.set_state(proxy.tasks[0], "success")
            self.foreign[alias, date] = proxy

    # Collections.

    @precondition(lambda self: len(self.running) < 3)
    @rule(kind=kinds, until=st.sampled_from(["its end", "its next write"]) | st.integers(1, 30))
    def collection_starts(self, kind, until):
        now = self.world.now
        context = {
            "cron": task_context(now, now),
            "interval": task_context(now - PERIOD, now),
            "late": task_context(now - 3 * PERIOD, now - 2 * PERIOD),
            "dateless": task_context(run_type="manual"),
            "backfill": task_context(self.began - DAY, now - PERIOD, "backfill"),
            "plain": {"data_interval_start": self.began - DAY, "data_interval_end": now},
        }[kind]
        self.running.append(Collection(self.operator, context))
        self.collection_goes_on(len(self.running) - 1, until)

    @precondition(lambda self: self.running)
    @rule(number=picks, until=st.sampled_from(["its end", "its next write"]) | st.integers(1, 12))
    def collection_goes_on(self, number, until):
        collection, writes = pick(self.running, number), self.world.writes
        if until == "its next write":
            while not collection.is_over and self.world.writes == writes:
                collection.advance(1)
        else:
            collection.advance(*([] if until == "its end" else [until]))
        if collection.is_over:
            self.running.remove(collection)

    @precondition(lambda self: self.running)
    @rule(number=picks)
    def collection_crashes(self, number):
        self.running.remove(pick(self.running, number))

    # Chance alone would seldom line up the steps of the next two.

    @precondition(lambda self: len(self.running) < 2)
    @rule(kind=kinds, date=days, first=verdicts, then=verdicts, minutes=st.sampled_from([1, 20]), crashes=st.booleans())
    def collection_is_overtaken(self, kind, date, first, then, minutes, crashes):
        self.source_reruns(date, first)
        self.time_passes(1)
        self.collection_starts(kind, 1)
        slow = len(self.running) - 1
        self.collection_goes_on(slow, "its next write")
        self.source_reruns(date, then)
        self.time_passes(minutes)
        self.collection_starts("cron", "its end")
        if slow < len(self.running):
            self.collection_goes_on(slow, 6 if crashes else "its end")
        del self.running[slow:]

    @precondition(lambda self: len(self.running) < 3)
    @rule(date=days, verdict=verdicts, name=services, requests=st.integers(1, 5))
    def collections_are_skipped_and_resume_in_an_outage(self, date, verdict, name, requests):
        self.source_reruns(date, verdict)
        self.time_passes(2000)
        self.outage(name, requests)
        self.collection_starts("cron", "its end")

    @rule(name=services, requests=st.sampled_from([1, 2, 3, 4, 9]))
    def outage(self, name, requests):
        self.world.outages[name] = requests

    @rule(writes=st.integers(1, 5))
    def answers_to_writes_are_lost(self, writes):
        self.world.lost_answers = writes

    def clean_collection(self):
        self.world.outages = dict.fromkeys(self.world.outages, 0)
        self.world.lost_answers = 0
        self.world.now += timedelta(seconds=1)
        self.target_scheduler_works(completes=True)
        collection = Collection(self.operator, task_context(self.world.now - PERIOD, self.world.now)).advance()
        assert collection.is_over, "the collection does not end"
        problems = getattr(collection.error, "problems", ())
        assert {problem.alias for problem in problems} == {"real_dag"}, f"wrong problems: {collection.error}"

    # The invariants.

    def check_write(self, request):
        """Judge a write by the state that it meets. A failed assertion here would be taken for a failed write."""
        alias, _, run_id, *_ = [*request.url.path.split("/")[4:], ""]
        met = self.target.runs[alias].get(run_id)
        if alias == "real_dag" or (met and met in self.foreign.values()):
            self.faults.append(f"someone else's run is touched: {request.method} {request.url.path}")
        if request.method == "POST" and not met:
            body = json.loads(request.content)
            date = next(date for date in DAYS if date.isoformat() == body["logical_date"])
            if body["conf"]["synthetic"] and (alias != "synthetic" or date in self.occupied):
                self.faults.append(f"wrongly released: {alias} {date} is synthesised, though it has a run")

    @invariant()
    def promises_hold(self):
        self.nobody_elses_run_is_touched()
        self.each_partition_has_one_run_under_its_one_id()
        self.nothing_is_green_that_never_succeeded()

    def nobody_elses_run_is_touched(self):
        assert not self.faults, self.faults[0]
        assert all(self.proxy(*key) is run for key, run in self.foreign.items()), "someone else's run is touched"

    def each_partition_has_one_run_under_its_one_id(self):
        for alias in ALIASES:
            for run in self.target.runs[alias].values():
                if run not in self.foreign.values():
                    assert run.dag_run_id == expected_run_id(alias, run.logical_date), "a duplicate is possible"

    def nothing_is_green_that_never_succeeded(self):
        for alias in ALIASES:
            for run in self.target.runs[alias].values():
                key = alias, run.logical_date
                if releases(run) and run not in self.foreign.values() and not run.conf["synthetic"]:
                    assert key in self.succeeded, f"wrongly released: {key} never succeeded"

    @rule()
    def clean_collection_converges(self):
        self.running.clear()
        self.note_source()
        self.clean_collection()
        for alias in ALIASES:
            for date in DAYS:
                if (alias, date) not in self.foreign:
                    self.check_partition(alias, date)
        writes = self.world.writes
        self.clean_collection()
        assert self.world.writes == writes, "a further collection writes again"

    def check_partition(self, alias, date):
        state, proxy = self.source_state(alias, date), self.proxy(alias, date)
        held = "nothing" if proxy is None else "green" if releases(proxy) else proxy.tasks[0].state
        if state == "success":
            assert held == "green", f"lost: {alias} {date} succeeded, and the target holds {held}"
        elif state == "unfinished" or (state == "failed" and date not in self.purged):  # a purge revokes nothing
            assert held != "green", f"wrongly released: {alias} {date} is {state}"
            expected = "failed" if state == "failed" and alias in MIRRORING else "nothing"
            assert held == expected, f"out of step: {alias} {date} is {state}, and the target holds {held}"
