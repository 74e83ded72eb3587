"""What the target must hold after a collection, worked out from the manual. Nothing here imports the package."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

DAY = timedelta(days=1)
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
FINISHED = ("success", "failed")


def day(number):
    return datetime(2026, 3, 1, tzinfo=UTC) + (number - 1) * DAY


@dataclass(frozen=True)
class SourceRun:
    """A run that covers the day `number`. `kind` is "scheduled", or for a manual run "rerun" or "second"."""

    job: str
    run_id: str
    number: int
    state: str
    task_state: str | None
    ended: datetime
    changed: datetime
    kind: str = "scheduled"

    @property
    def logical_date(self):
        return day(self.number + 1) + timedelta(hours=10) if self.kind == "second" else day(self.number)

    @property
    def interval(self):
        return (TODAY - DAY, TODAY) if self.kind == "rerun" else (day(self.number), day(self.number + 1))


@dataclass(frozen=True)
class Follow:
    """A subscription."""

    alias: str
    job: str
    task: str | None = None
    mirrors: bool = False
    synthesises: bool = False
    by_interval_end: bool = False
    scheduled_only: bool = False

    def state_of(self, run):
        state = run.task_state if self.task else run.state
        return state if state in FINISHED else "unfinished"

    def deciding_run(self, runs, number):
        covered = number - 1 if self.by_interval_end else number
        own = [run for run in runs if run.job == self.job and run.number == covered]
        counted = [run for run in own if run.kind == "scheduled" or not self.scheduled_only]
        order = ["failed", "unfinished", "success"]
        return max(counted, key=lambda run: (order.index(self.state_of(run)), run.ended), default=None)


@dataclass(frozen=True)
class Setup:
    """What the collector's DAG file says."""

    dag_id: str
    conn_id: str
    origin: str
    follows: tuple[Follow, ...]


@dataclass(frozen=True)
class Proxy:
    """A run in the target. `outcome` is "green", "failed", or the states that would keep a sensor waiting."""

    outcome: str
    run_id: str
    interval: tuple
    conf: dict


@dataclass
class Truth:
    """The runs are by alias and day. `causes` holds an alias and a name for each problem that must be reported."""

    required: dict
    optional: dict = field(default_factory=dict)
    causes: list = field(default_factory=list)

    def differences(self, found):
        wanted = {key: run for key, run in self.optional.items() if key in found} | self.required
        return [_contrast(key, found.get(key), wanted.get(key)) for key in _unequal(found, wanted)]

    def wrong_releases(self, before, found):
        """This holds at every moment, even in the middle of a collection."""
        allowed = green(before) | green(self.required) | green(self.optional)
        return [f"{key} is wrongly released" for key in sorted(green(found) - allowed)]


def green(proxies):
    return {key for key, run in proxies.items() if run.outcome == "green"}


def _unequal(found, wanted):
    return [key for key in sorted({*found, *wanted}) if found.get(key) != wanted.get(key)]


def _contrast(key, found, wanted):
    if found and wanted and found.outcome == wanted.outcome:
        return f"{key} is described wrongly: {found} instead of {wanted}"
    return f"{key} is {found.outcome if found else 'missing'} instead of {wanted.outcome if wanted else 'missing'}"


def truth_after(before, setup, runs, news):
    """Apply the state table to the target `before`. `news` are the runs that the collector must find by its marks."""
    truth = Truth(dict(before))
    for follow in setup.follows:
        _Alias(setup, follow, runs, before).settle(truth, news)
        if not any(run.job == follow.job for run in runs):
            truth.causes.append((follow.alias, follow.job))
    return truth


class _Alias:
    def __init__(self, setup, follow, runs, before):
        self.setup, self.follow = setup, follow
        self.runs = [run for run in runs if run.job == follow.job]
        self.before = {number: proxy for (alias, number), proxy in before.items() if alias == follow.alias}
        numbers = range(1, max(run.number for run in runs) + 2)
        self.deciding = {number: follow.deciding_run(runs, number) for number in numbers}
        self.successes = [n for n, run in self.deciding.items() if run and follow.state_of(run) == "success"]

    def settle(self, truth, news):
        for number in self.deciding:
            key, proxy = (self.follow.alias, number), self.before.get(number)
            if proxy and not self._is_ours(proxy):
                if proxy.outcome == "failed" and number in self.successes:
                    truth.causes.append((self.follow.alias, proxy.run_id))
            elif due := self._due(number, proxy):
                truth.required[key] = due
            else:
                truth.required.pop(key, None)
        if self.follow.synthesises:
            self._fill_gaps(truth, news)

    def _is_ours(self, proxy):
        conf = proxy.conf
        if conf.get("mirrored_failure") and proxy.outcome == "green":
            return False  # released by hand
        same_source = (conf.get("source_conn_id"), conf.get("origin_job_id")) == (self.setup.conn_id, self.follow.job)
        return same_source or conf.get("collector") == f"{self.setup.dag_id}:collect"

    def _due(self, number, proxy):
        run = self.deciding[number]
        # Whatever a person has done to a run of ours that stays, it is put back as it was made.
        kept = proxy and replace(proxy, outcome="failed" if proxy.conf["mirrored_failure"] else "green")
        if run is None:
            return None if proxy and self._is_displaced(proxy) else kept
        state = self.follow.state_of(run)
        if state == "unfinished":
            return None
        outcome = "green" if state == "success" else "failed"
        if kept and kept.outcome == outcome:
            return kept
        return self._new(number, run, outcome) if outcome == "green" or self.follow.mirrors else None

    def _is_displaced(self, proxy):
        """Tell whether its source run still exists, though its partition has none that counts."""
        made_from = (proxy.conf["origin_job_id"], proxy.conf["source_run_id"])
        return not proxy.conf["synthetic"] and any((run.job, run.run_id) == made_from for run in self.runs)

    def _fill_gaps(self, truth, news):
        """A gap that a new success ends must be filled. Whether an older gap is depends on the hourly resync."""
        released = {*self.successes, *(number for number, proxy in self.before.items() if proxy.outcome == "green")}
        for number, run in self.deciding.items():
            end = min((each for each in self.successes if each > number), default=None)
            if run or number in self.before or end is None or min(released) > number:
                continue
            is_new = self.deciding[end] in news and released.isdisjoint(range(number, end))
            has_baseline = any(each < number for each in self._delivered(truth))
            runs = truth.required if is_new and has_baseline else truth.optional
            runs[self.follow.alias, number] = self._new(number, self.deciding[end], "green", synthetic=True)

    def _delivered(self, truth):
        return [number for alias, number in green(truth.required) if alias == self.follow.alias]

    def _new(self, number, run, outcome, synthetic=False):
        digest = hashlib.sha256(f"{self.follow.alias}:{day(number).isoformat()}".encode()).hexdigest()
        covered = number if synthetic else run.number
        conf = {
            "origin": self.setup.origin,
            "alias": self.follow.alias,
            "origin_job_id": run.job,
            "collector": f"{self.setup.dag_id}:collect",
            "source_conn_id": self.setup.conn_id,
            "source_run_id": run.run_id,
            "source_logical_date": run.logical_date.isoformat(),
            "source_observed_at": run.ended.isoformat(),
            "source_data_interval_start": run.interval[0].isoformat(),
            "source_data_interval_end": run.interval[1].isoformat(),
            "subscription_metadata": {},
            "synthetic": synthetic,
            "mirrored_failure": outcome == "failed",
        }
        return Proxy(outcome, f"dagrun_proxy__{digest[:32]}", (day(covered), day(covered + 1)), conf)
