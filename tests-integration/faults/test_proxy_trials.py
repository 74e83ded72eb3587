"""Seeded trials on a real Airflow and PostgreSQL: whatever people and faults do, the target ends up as the truth."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue

import pytest
from faults.proxy_collector import collection
from faults.proxy_lane import TABLE, Lane
from faults.proxy_story import EDITS, SOURCE_DEEDS, TARGET_DEEDS, Story
from faults.proxy_trial import HOUR, START, Crashes, Trial
from faults.proxy_watched import WatchedTrial
from faults.trial import Summary
from loopback import FAULTS
from planting import Fault

from quickstart.cluster import Cluster
from quickstart.postgres import Postgres
from quickstart.processes import wait_until

LANES = 6
WATCHED_TRIALS = 10


@pytest.fixture(scope="module")
def stage(tmp_path_factory, postgres, pytestconfig):
    settings = {
        "AIRFLOW__CORE__PARALLELISM": str(WATCHED_TRIALS),
        # The API server takes most of a trial's time. A second worker pays for its start only in a long run.
        "AIRFLOW__API__WORKERS": "2" if pytestconfig.getoption("--full") else "1",
    }
    # Asking for `postgres` skips where it is missing. These trials crash their server, so they have their own.
    with Postgres(tmp_path_factory.mktemp("postgres"), fsync=False) as database:
        url = database.create_database("airflow")
        cluster = Cluster(tmp_path_factory.mktemp("airflow"), database_url=url, services=[], env=settings)
        lanes = [Lane(str(number), cluster, url) for number in range(LANES)]
        for lane in lanes:
            lane.write_dag_file()
        with cluster, ThreadPoolExecutor() as pool:
            parsing = pool.submit(cluster.airflow, "dags", "reserialize")
            cluster.start_service("api")
            parsing.result()
            lanes[0].sql(TABLE)
            for lane in lanes:
                lane.make_source_runs()
            import_everything(lanes[0])
            yield lanes, Crashes(cluster, database)


def import_everything(lane):
    """Collect once from each origin, so that no fork has anything left to import."""
    stories = [Story(seed, lane) for seed in range(20)]
    for story in {story.setup.origin: story for story in stories}.values():
        story.begin(START)
        lane.reset()
        lane.show(story.runs)
        collection(lane, story, (START, START + HOUR), lane.cluster.url, timeout=60)()


def run_trials(stage, seeds, planted=None):
    lanes, crashes = stage
    idle = SimpleQueue()
    for lane in lanes:
        idle.put(lane)

    def run(seed):
        lane = idle.get()
        try:
            trial = Trial(seed, lane, crashes, planted).run()
        finally:
            idle.put(lane)
        if trial.differences and not planted:  # at once, since the figures may be minutes away
            print(f"\nseed {seed}, after {trial.story.deeds}: {trial.differences}", flush=True)
        return trial

    with ThreadPoolExecutor(LANES) as pool:
        yield from pool.map(run, seeds)


def check_trials(stage, count):
    """Return what was done to the trials and what they reached: a match means little if nothing happened."""
    summary = Summary("dagrun-proxy")
    deeds, seen = Counter(), Counter()
    try:
        for trial in run_trials(stage, range(count)):
            summary.record(trial.seed, faults=trial.faults, endings=trial.endings, differences=trial.differences)
            deeds.update(trial.story.deeds)
            seen.update(trial.seen)
    finally:
        print(summary, f"\n  deeds: {dict(deeds)}\n  trials that reached: {dict(seen)}")
    assert summary.differences == []
    return {*deeds, *seen, *summary.faults, *summary.endings}


def test_a_few_stories_end_in_the_truth(stage):
    happened = check_trials(stage, LANES)
    assert happened >= {*FAULTS, "postgres restart", "killed in a backlog", "withdrawal", "synthesis", "mirror"}


def returning(value):
    return lambda sound: lambda *arguments, **options: value


# Each with the seeds whose stories touch it, and the complaint.
PLANTED = {
    "nothing is resynced": (Fault("dagrun_proxy.engine.resync:resync", returning([])), [2, 14], "missing instead"),
    "a release by hand is taken for ours": (
        Fault("dagrun_proxy.engine.target.runs:RunReader._task_states", returning({})),
        [5],
        "described wrongly",
    ),
    "a run is known by its collector alone": (
        Fault("dagrun_proxy.engine.target.ownership:_is_from_our_source", returning(False)),
        [14, 34, 54],
        "green instead of",
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_caught(stage, name):
    fault, seeds, complaint = PLANTED[name]
    differences = [difference for trial in run_trials(stage, seeds, fault) for difference in trial.differences]
    assert any(complaint in difference for difference in differences), differences


@pytest.mark.full
def test_many_stories_end_in_the_truth(stage, pytestconfig):
    count = pytestconfig.getoption("--trials")
    if count < 100:
        check_trials(stage, count)
        return
    happened = check_trials(stage, count - WATCHED_TRIALS)  # those make up the number
    assert happened >= {*SOURCE_DEEDS, *TARGET_DEEDS, *EDITS, "api restart", "named failure"}


@pytest.fixture
def watched(stage):
    """Trials whose first act has begun, on a cluster that now has a scheduler and a triggerer too."""
    lanes, _ = stage
    cluster = lanes[0].cluster
    for lane in lanes:
        lane.reset()
        lane.show([])
    for conn_id in ("source", "renamed"):
        cluster.add_connection(conn_id, host=cluster.url, extra={"Authorization": cluster.api.headers["Authorization"]})
    trials = [WatchedTrial(seed, Lane(f"w{seed}", cluster, lanes[0].database_url)) for seed in range(WATCHED_TRIALS)]
    with ExitStack() as stack:
        for trial in trials:
            stack.enter_context(trial.relay)
            trial.write_dag_files()
        cluster.start_service("triggerer")
        stack.callback(cluster.stop_service, "triggerer")
        cluster.airflow("dags", "reserialize")
        for trial in trials:
            trial.begin()
        cluster.wait(lambda: cluster.api.get("monitor/health").json()["triggerer"]["status"] == "healthy", "triggerer")
        cluster.start_service("scheduler")
        stack.callback(cluster.stop_service, "scheduler")
        yield trials


def complaints_that_last(trials, complaints_of):
    """Wait for each trial to have no complaint. The longest rightful wait is for its collector's next run."""

    def complaints():
        return [f"seed {trial.seed}: {complaint}" for trial in trials for complaint in complaints_of(trial)]

    with suppress(TimeoutError):
        wait_until(lambda: not complaints(), "the truth", timeout=900, interval=2)
        return []
    return complaints()


def before_the_second_act(trial):
    return trial.differences() or ([] if trial.is_watching() else ["the collector is not watching"])


@pytest.mark.full
def test_a_watching_collector_leaves_the_truth(watched):
    cluster = watched[0].lane.cluster
    summary = Summary("dagrun-proxy under a scheduler")
    early, late = watched[::2], watched[1::2]
    assert complaints_that_last(watched, before_the_second_act) == []

    for trial in early:
        trial.go_on()
    time.sleep(15)  # one poll, so that the triggerer dies while collectors are resuming
    cluster.stop_service("triggerer")  # with SIGKILL
    for trial in late:
        trial.go_on()
    cluster.start_service("triggerer")
    differences = complaints_that_last(watched, lambda trial: trial.differences() or trial.unfinished())

    for trial in watched:
        faults = [request.fault for request in trial.relay.requests]
        summary.record(trial.seed, faults=faults, differences=trial.wrong_releases)
    summary.differences += differences
    deeds = Counter(deed for trial in watched for deed in trial.story.deeds)
    held = [trial.held_runs_that_the_scheduler_finished() for trial in watched if trial.story.has_backlog]
    print(summary, f"\n  deeds: {dict(deeds)}\n  held runs that the scheduler finished: {held}")
    assert summary.differences == []
    assert deeds["killed in a backlog"] == len(held) == 2
    assert all(held)
