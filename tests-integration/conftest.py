import os
import shutil

import pytest

from quickstart.environments import python_for
from quickstart.postgres import Postgres, find_binaries

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption("--trials", type=int, default=12, help="how many seeded fault trials to run per product")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def missing(program):
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(f"{program} is not installed")


@pytest.fixture(scope="session")
def require_program():
    return lambda name: shutil.which(name) or missing(name)


@pytest.fixture(scope="session")
def airflow_python():
    return python_for


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    if not find_binaries():
        missing("PostgreSQL")
    with Postgres(tmp_path_factory.mktemp("postgres"), fsync=False) as server:
        yield server
