"""Seeded stories of nightly loads, into each place that keeps something from one night to the next."""

import logging
import math
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cian.story import MoodyCian, Story
from cian.story_places import InBucket, InClickHouse, InOldPostgres, InPostgres, UnderScheduler
from structlog.testing import capture_logs

from quickstart.cluster import Cluster
from quickstart.environments import NEWEST

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

# Each place with its fixture, and its percentage of the stories.
PLACES = [
    (InPostgres, "database", 45),
    (InOldPostgres, "database", 10),
    (InClickHouse, "clickhouse", 20),
    (InBucket, "bucket", 20),
]
UNDER_A_SCHEDULER = 5


@pytest.fixture(autouse=True)
def _without_logs():
    """Thousands of loads would bury the figures."""
    logging.disable()
    with capture_logs():
        yield
    logging.disable(logging.NOTSET)


def seeds(config, percentage):
    return range(math.ceil(config.getoption("--trials") * percentage / 100))


def tell(place):
    with MoodyCian(place.seed) as cian:
        story = Story(place.seed, cian, place)
        story.tell()
    return story.events


def check_what_happened(kind, stories):
    """A match means little if nothing happened."""
    events = Counter(event for story in stories for event in story)
    print(f"\n{kind.__name__}, {len(stories)} stories: {dict(events)}")
    if len(stories) >= 3:
        assert events.keys() >= {*kind.refuses, "pause", "rotated token"}


@pytest.mark.usefixtures("cian")  # It switches off the pace.
@pytest.mark.parametrize(("kind", "fixture", "percentage"), PLACES)
def test_a_story_ends_in_the_truth(request, connect, pytestconfig, kind, fixture, percentage):
    server = request.getfixturevalue(fixture)
    check_what_happened(kind, [tell(kind(seed, server, connect)) for seed in seeds(pytestconfig, percentage)])


@pytest.mark.full
def test_a_story_under_a_scheduler_ends_in_the_truth(airflow_python, database, postgres, pytestconfig, tmp_path):
    airflow_url = postgres.create_database(f"airflow_{database.name}")
    cluster = Cluster(tmp_path, python=airflow_python(NEWEST), database_url=airflow_url)
    cluster.env["AIRFLOW_CONN_WAREHOUSE"] = database.url.replace("postgresql://", "postgres://")
    shutil.copy(Path(__file__).parent / "dags/cian_story.py", cluster.dags)
    places = [UnderScheduler(seed, database, cluster) for seed in seeds(pytestconfig, UNDER_A_SCHEDULER)]
    with cluster, ThreadPoolExecutor(4) as pool:
        cluster.wait_for_dag("cian_story")
        check_what_happened(UnderScheduler, list(pool.map(tell, places)))
