"""One trial without a scheduler: a story, with spoilt requests, kills and crashes.

After each act the collector is run until it reports success, or just the problems that people have caused. No clean
collection follows to tidy up: the state at that moment must be the truth.
"""

import itertools
import random
import threading
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import psutil
from faults.proxy_collector import Kill, collection
from faults.proxy_story import Story
from faults.proxy_truth import green, truth_after
from faults.trial import run_forked
from loopback import Relay, random_faults
from planting import plant

HOUR = timedelta(hours=1)
START = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - 5 * 24 * HOUR
_MOST_ATTEMPTS = 40
_EXPLAINED = ("CollectionError", "AirflowApiError")
_CREATE = r"POST /dags/[^~]+/dagRuns$"
_WRITE = rf"{_CREATE}|^(PATCH|DELETE) /dags|/clear$"
_BULK_MARK = r"PATCH /dags/~/dagRuns"


class Crashes:
    """Crashes a server while a request is on its way, which hits every lane at once. `calm` keeps crashes off."""

    def __init__(self, cluster, database):
        self._cluster, self._database = cluster, database
        self.calm = threading.Lock()

    def crash(self, name, done):
        with self.calm:
            time.sleep(0.01)  # for the request to arrive
            if name == "postgres restart":
                self._database.restart()
            else:
                server = psutil.Process(self._cluster.services["api"].process.pid)
                for process in (*server.children(recursive=True), server):
                    process.kill()
                self._cluster.stop_service("api")
                self._cluster.start_service("api")
            done.append(name)


class _DrainingRelay(Relay):
    """On closing, it waits for the answers to a dead collector's last requests."""

    daemon_threads = False


class Trial:
    """`planted` is a fault for the package. With one, nothing else goes wrong."""

    def __init__(self, seed, lane, crashes, planted=None):
        self.seed, self.story = seed, Story(seed, lane)
        self.faults, self.endings, self.differences, self.seen = [], [], [], set()
        self._lane, self._crashes, self._planted = lane, crashes, planted
        self._dice = random.Random(seed)
        self._spoil = random_faults(seed, 0 if planted else self._dice.choice([0.05, 0.15, 0.3]))
        # A stall needs a short timeout, which a busy machine would keep running into. So most trials go without.
        self._has_stalls = seed % 3 == 0 and not planted
        crash = {20: "api restart"}.get(seed % 50) or {5: "postgres restart"}.get(seed % 10)
        self._crash = threading.Thread(target=crashes.crash, args=[crash, self.faults])
        self._crash_at = self._dice.randint(3, 30) if crash and not planted else None
        self._requests = itertools.count()

    def run(self):
        story = self.story
        self._lane.reset()
        self._play(0, story.begin(START + HOUR))
        if not self.differences:
            with self._crashes.calm:
                story.meddle_with_target()
            story.edit_dag_file()
            self._play(1, story.change_source(START + 6 * HOUR))
        if self._crash.ident:
            self._crash.join()
        return self

    def _play(self, act, news):
        before = self._lane.proxies()
        truth = truth_after(before, self.story.setup, self.story.runs, news)
        self._lane.show(self.story.runs)
        kills = self._kills(act)
        for attempt in range(_MOST_ATTEMPTS):
            ending = self._attempt(self._window(act, attempt), attempt, kills.pop() if kills else None)
            found = self._lane.proxies()
            self.differences += truth.wrong_releases(before, found)
            if self._is_final(ending, truth.causes):
                break
        else:
            self.differences.append(f"no attempt came to an end: {ending.result}")
        self.differences += [f"act {act}: {difference}" for difference in truth.differences(found)]
        self._note(before, found, truth)

    def _kills(self, act):
        if self._planted:
            return []
        dice = self._dice
        if self.story.has_backlog and act == 0:
            # The first bulk request only asks what is allowed. The next two mark the tasks and the runs.
            return [dice.choice([Kill(_CREATE, dice.randint(5, 20)), Kill(_BULK_MARK, dice.randint(2, 3))])]
        choices = [Kill("", dice.randint(1, 40)), Kill(_WRITE, dice.randint(1, 4)), Kill(_WRITE, dice.randint(2, 9))]
        return dice.sample(choices, dice.choice([0, 1, 1, 2]))

    def _window(self, act, attempt):
        """The first act is retried. In the second the schedule moves on, so the mark must reach back to the change."""
        if act and self.story.is_up_to_date:
            now = datetime.now(UTC)
            return now - HOUR, now
        start = START + act * (5 + 2 * attempt) * HOUR
        return start, start + 2 * HOUR

    def _attempt(self, window, attempt, kill):
        with self._crashes.calm:
            pass  # a retry comes later than a restart
        # A crash or a spoilt request could end the marking of a backlog before its kill is due.
        is_in_a_backlog = kill is not None and kill.pattern in (_CREATE, _BULK_MARK)
        calm = self._crashes.calm if is_in_a_backlog else nullcontext()
        fault_for = partial(self._fault_for, spoils=not is_in_a_backlog)
        with calm, _DrainingRelay(self._lane.cluster.url, fault_for=fault_for) as relay:
            timeout = min(1 + attempt, 5) if self._has_stalls else 60
            collect = collection(self._lane, self.story, window, relay.url, timeout, kill)

            def task():
                if self._planted:
                    plant(self._planted)
                return collect()

            ending = run_forked(task, kill_at=kill and kill.number)
        self.faults += [request.fault for request in relay.requests]
        self.endings.append(ending)
        if ending.state == "killed" and is_in_a_backlog:
            self.story.deeds.append("killed in a backlog")
        return ending

    def _fault_for(self, *request, spoils):
        number = next(self._requests)
        if number == self._crash_at:
            self._crash.start()
        if number == 0 and self._has_stalls:
            return "stall"  # a short run has too few of these trials to leave it to chance
        fault = self._spoil(*request) if spoils else None
        return "drop" if fault == "stall" and not self._has_stalls else fault

    def _is_final(self, ending, causes):
        if ending.state == "killed":
            return False
        if ending.state == "success":
            self.differences += [f"the task is green, and silent about {cause}" for cause in causes]
            return True
        if not ending.result.startswith(_EXPLAINED):
            self.differences.append(f"an error that names no cause: {ending.result}")
        return _names_exactly(ending.result, causes)

    def _note(self, before, found, truth):
        """Record which kinds of result the trial has reached."""
        reached = {
            "withdrawal": green(before) - green(found),
            "synthesis": any(proxy.conf.get("synthetic") for proxy in found.values()),
            "mirror": any(proxy.conf.get("mirrored_failure") for proxy in found.values()),
            "named failure": truth.causes,
        }
        self.seen |= {kind for kind, happened in reached.items() if happened}


def _names_exactly(message, causes):
    """Tell whether the message has a line for every cause, and no line about anything else."""
    lines = set(message.splitlines()[1:])
    about_each = [{line for line in lines if alias in line and f"'{name}'" in line} for alias, name in causes]
    return bool(causes) and all(about_each) and lines == set().union(*about_each)
