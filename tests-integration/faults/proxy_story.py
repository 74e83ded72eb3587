"""A seeded story in two acts. In the first a source has some history. In the second, people get at both sides."""

import random
from dataclasses import replace

from faults.proxy_truth import FINISHED, Follow, Setup, SourceRun

USUAL_DAYS, BACKLOG_DAYS, OTHER_JOBS_DAYS = 5, 10, 3
SOURCE_DEEDS = ("new state", "rerun with today's interval", "second run", "source marked by hand")
TARGET_DEEDS = ("release by hand", "mirror released", "mirror cleared", "task skipped", "failed by hand", "run deleted")
EDITS = (
    *("connection renamed", "alias renamed", "another job", "another partition_by", "mirroring switched on"),
    *("task dropped", "run_types narrowed", "collector renamed", "collector and connection renamed", "job misspelt"),
)
_NOT_FOR_A_TABLE = ("task dropped", "run_types narrowed", "job misspelt")
# A watching collector reports a problem only when its run ends, and is the same DAG throughout.
_NOT_WHILE_WATCHING = ("failed by hand", "collector renamed", "collector and connection renamed", "job misspelt")
_SUCCESS = ("success", "success")
# As the states of a run and its task. A run that is queued again with a green task has had another task cleared.
_STATES = (_SUCCESS, _SUCCESS, ("failed", "failed"), ("failed", "success"), ("queued", None), ("queued", "success"))


class Story:
    """`setup` and `runs` change as it is played, and `deeds` names what people have done.

    In half the stories the collector is still catching up on old intervals, so no resync can cover for its marks.
    """

    def __init__(self, seed, lane, *, watched=False):
        self._dice = random.Random(f"story {seed}")
        self._lane, self._watched = lane, watched
        self._reads_a_table = not watched and self._dice.random() < 0.25
        self._has_gap = self._dice.random() < 0.5
        # A real scheduler would finish a source run that only looks as if it were running.
        self._states = _STATES if watched else (*_STATES, ("running", "running"))
        self.is_up_to_date = watched or seed % 2 == 0
        self.has_backlog = seed % (5 if watched else 9) == 4
        self.page_size = self._dice.choice([3, 1000, 1000])
        self._edit = EDITS[seed // 2 % len(EDITS)] if self.is_up_to_date else None
        if watched:
            self._edit = EDITS[seed % len(EDITS)]
        self._days = range(1, 1 + (BACKLOG_DAYS if self.has_backlog else USUAL_DAYS))
        self.runs, self.deeds = [], []
        follows = (
            Follow(lane.name("plain"), lane.name("orders"), synthesises=True),
            Follow(lane.name("mirror"), lane.name("orders"), mirrors=True),
            Follow(lane.name("third"), lane.name("orders"), task=None if self._reads_a_table else "load"),
        )
        origin = "awesome_execution" if self._reads_a_table else "airflow"
        self.setup = Setup(lane.name("relay"), "source", origin, follows)

    def begin(self, moment):
        """Give the source its history, and return the runs that are news."""
        states = {number: self._dice.choice([*self._states, None]) for number in self._days}
        if self.has_backlog:
            states = dict.fromkeys(self._days, _SUCCESS)
        if self._has_gap:
            states |= {1: _SUCCESS, 2: None, 3: None, 4: _SUCCESS}
        states[5] = ("failed", "failed")  # so that there is a mirror for people to meddle with
        self.runs = [self._run("orders", number, state, moment) for number, state in states.items() if state]
        for number in range(1, 1 + OTHER_JOBS_DAYS):
            self.runs.append(self._run("refunds", number, self._dice.choice(self._states), moment))
        return list(self.runs)

    def meddle_with_target(self):
        deeds = list(filter(self._is_possible, TARGET_DEEDS))
        touched = set()
        for deed in self._dice.sample(deeds, 3):
            proxies = self._lane.proxies()
            places = [(follow.alias, number) for follow in self.setup.follows for number in self._days]
            places = [key for key in places if key not in touched and _suits(deed, proxies.get(key))]
            if places:
                key = self._dice.choice(places)
                self._lane.meddle(deed, *key, proxies.get(key))
                touched.add(key)
                self.deeds.append(deed)

    def edit_dag_file(self):
        if not self._edit or not self._is_possible(self._edit):
            return
        plain, mirror, third = self.setup.follows
        name = self._lane.name
        in_subscription = {
            "alias renamed": {"alias": name("renamed")},
            "another job": {"job": name("refunds")},
            "job misspelt": {"job": name("ordrs")},
            "another partition_by": {"by_interval_end": True},
            "mirroring switched on": {"mirrors": True},
            "task dropped": {"task": None},
            "run_types narrowed": {"scheduled_only": True},
        }
        in_collector = {
            "connection renamed": {"conn_id": "renamed"},
            "collector renamed": {"dag_id": name("new_relay")},
            "collector and connection renamed": {"dag_id": name("new_relay"), "conn_id": "renamed"},
        }
        follows = (plain, mirror, replace(third, **in_subscription.get(self._edit, {})))
        self.setup = replace(self.setup, follows=follows, **in_collector.get(self._edit, {}))
        self.deeds.append(self._edit)

    def change_source(self, moment):
        """Change three days. Return the runs that marks must find, which leaves the others to the resync."""
        news = []
        for index, number in enumerate(self._dice.sample(self._days, 3)):
            deed = self._dice.choice(list(filter(self._is_possible, SOURCE_DEEDS)))
            run = self._change_day(deed, number, f"manual_{index}", moment)
            self.runs.append(run)
            if run.ended == moment or not self._reads_a_table:
                news.append(run)
        has_marks = self.setup.dag_id == self._lane.name("relay")
        return news if has_marks else []

    def _change_day(self, deed, number, manual_id, moment):
        run = self._run("orders", number, self._dice.choice(self._states), moment)
        old = next((each for each in self.runs if (each.job, each.run_id) == (run.job, run.run_id)), None)
        if deed == "source marked by hand" and not (old and old.state in FINISHED):
            deed = "new state"
        self.deeds.append(deed)
        if deed == "second run":
            return replace(run, run_id=manual_id, kind="second")
        if old:
            self.runs.remove(old)  # Airflow allows one run for each logical date
        if deed == "rerun with today's interval":
            return replace(run, run_id=manual_id, kind="rerun")
        if deed == "source marked by hand":
            state = "failed" if old.state == "success" else "success"
            return replace(old, state=state, task_state=state, changed=moment)
        return run

    def _run(self, job, number, states, moment):
        return SourceRun(self._lane.name(job), f"run_{number}", number, *states, ended=moment, changed=moment)

    def _is_possible(self, deed):
        needs_resync = deed == "run deleted" or (deed == "source marked by hand" and self._reads_a_table)
        if needs_resync:
            return self.is_up_to_date and not self._watched
        if self._watched:
            return deed not in _NOT_WHILE_WATCHING
        return not (self._reads_a_table and deed in _NOT_FOR_A_TABLE)


def _suits(deed, proxy):
    if deed in ("release by hand", "failed by hand"):
        return proxy is None
    if proxy is None:
        return False
    if deed in ("mirror released", "mirror cleared"):
        return proxy.outcome == "failed"
    return proxy.outcome == "green"
