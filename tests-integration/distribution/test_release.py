"""./nox -s release, in a clone, against a package index on loopback."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from quickstart.cian_sandbox import CianSandbox
from quickstart.environments import CIAN, PROXY
from quickstart.processes import Service, free_port, wait_until


class Index:
    def __init__(self, folder):
        self.port, self.packages = free_port(), folder / "index"
        self.packages.mkdir()
        self.url = f"http://127.0.0.1:{self.port}"
        options = f"run -i 127.0.0.1 -p {self.port} -a . -P . --disable-fallback".split()
        self.service = Service([Path(sys.executable).with_name("pypi-server"), *options, self.packages], folder / "log")

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def files(self):
        return sorted(re.sub(r"-\d.*?(\.whl|\.tar\.gz)$", r"\1", path.name) for path in self.packages.iterdir())


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path)
    try:
        wait_until(index.is_up, "the index")
        yield index
    finally:
        index.service.stop()


@pytest.fixture
def release(clone, index):
    def run(*arguments, succeeds):
        addresses = [f"--index-url={index.url}/simple", f"--publish-url={index.url}"]
        env = os.environ | {"UV_PUBLISH_USERNAME": "anyone", "UV_PUBLISH_PASSWORD": "unchecked"}
        command = ["nox", "-s", "release", "--", *addresses, *arguments]
        done = subprocess.run(command, cwd=clone, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    return run


def commit(clone, name, text):
    (clone / name).write_text(text)
    subprocess.run(["git", "add", name], cwd=clone, check=True)
    subprocess.run(["git", "commit", "-qm", "change"], cwd=clone, check=True)


def test_refusals(release, clone, index):
    assert "is not a package at its current version" in release(f"{PROXY}-v0.0.1", "--upload", succeeds=False)

    (clone / "notes.txt").write_text("unsaved")
    assert "uncommitted changes" in release("--upload", succeeds=False)
    (clone / "notes.txt").unlink()

    commit(clone, f"packages/{PROXY}/CHANGELOG.md", "# Changelog\n\n## 0.0.1\n")
    assert f"packages/{PROXY}/CHANGELOG.md has no entry" in release("--upload", succeeds=False)

    with CianSandbox() as locked:  # it answers 401 to everything
        assert "cannot tell whether" in release(CIAN, f"--index-url={locked.url}/simple", succeeds=False)
    index.service.stop()
    assert "cannot tell whether" in release(CIAN, "--upload", succeeds=False)
    assert index.files() == []


@pytest.mark.full
def test_one_failing_package_stops_both(release, clone, index):
    # The package that is tested last, so the other has passed by then.
    commit(clone, f"packages/{PROXY}/tests/test_broken.py", "raise RuntimeError('planted')\n")
    assert "planted" in release("--upload", succeeds=False)
    assert index.files() == []


@pytest.mark.full
def test_publish_one_then_the_other(release, clone, index, install):
    # Three releases follow. One file of integration tests for each package keeps them short.
    for tests in (clone / "tests-integration").glob("*/test_*.py"):
        if tests.name not in ("test_postgres.py", "test_sql_origins.py"):
            tests.unlink()
    subprocess.run(["git", "commit", "-qam", "shorten"], cwd=clone, check=True)

    assert "Nothing was uploaded" in release(PROXY, succeeds=True)
    assert index.files() == []

    published = []
    for package in (PROXY, CIAN):
        release(package, "--upload", succeeds=True)
        published += [package.replace("-", "_") + ending for ending in (".tar.gz", ".whl")]
        assert index.files() == sorted(published)
        assert "already published" in release(package, "--upload", succeeds=False)
        install(f"--index={index.url}/simple", package).check_holds_only(package)
