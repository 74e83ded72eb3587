"""Every check, build and release. Run it as ./nox; ./nox --list describes the sessions."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import nox

sys.path.insert(0, str(Path(__file__).parent))
from quickstart import ROOT, WORK, environments
from quickstart.environments import AIRFLOWS, CIAN, EXTRAS, NEWEST, PROXY, constraints, editable

# Sessions share a few environments, built by the launcher's code, instead of installing Airflow once each.
nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "unit", "integration"]

PACKAGES = (CIAN, PROXY)
INTEGRATION_TESTS = {CIAN: ["cian", "faults/test_cian_*"], PROXY: ["proxy", "schedulers", "ui", "faults/test_proxy_*"]}
DIST = ROOT / "dist"
NO_TESTS_SELECTED = 5  # pytest's exit status


class Case(NamedTuple):
    package: str
    pins: str
    python: str


MATRIX = [
    Case(CIAN, "airflow-2.9", "3.10"),
    Case(CIAN, "airflow-2.11", "3.11"),
    Case(CIAN, "airflow-3.1", "3.12"),
    Case(CIAN, f"airflow-{NEWEST}", "3.13"),
    Case(CIAN, f"lowest-{CIAN}", "3.10"),
    Case(PROXY, "airflow-3.1", "3.12"),
    Case(PROXY, f"airflow-{NEWEST}", "3.13"),
    Case(PROXY, f"lowest-{PROXY}", "3.11"),
]

OTHER_SCHEDULERS = {"dagster": ["dagster", "dagster-webserver"], "prefect": ["prefect"]}

# Later releases of these break the older Airflows, which set no upper bound on them.
OLD_AIRFLOW_BOUNDS = {
    "2.9": ["cryptography<47", "universal-pathlib<0.3"],
    "2.11": ["cryptography<47"],
    "3.1": ["cryptography<47", "sqlalchemy<2.1"],
    "3.1.0": ["structlog<25.5"],
}


def environment(name: str, *requirements: str) -> Path:
    """The bin folder of an environment on this Python, pinned as the newest Airflow's is."""
    pins = constraints(f"airflow-{NEWEST}")
    return environments.build(WORK / "envs" / name, sys.executable, "-c", pins, *requirements).parent


def development() -> Path:
    return environment("dev", "--group=integration", "--group=types", *editable(CIAN), *editable(PROXY))


def tools() -> Path:
    return environment("tools", "--group=lint", "--group=docs", "--group=release")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, and the workflow and Compose files against their schemas."""
    folder = tools()
    session.run(folder / "ruff", "check")
    session.run(folder / "ruff", "format", "--check")
    check_schema = (folder / "check-jsonschema", "--builtin-schema")
    session.run(*check_schema, "vendor.github-workflows", *Path(".github/workflows").iterdir())
    session.run(*check_schema, "vendor.compose-spec", "quickstart/compose.yml")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source with strict mypy."""
    session.run(development() / "mypy")


@nox.session
def unit(session: nox.Session) -> None:
    """Run the packages' own tests on the checkout, with this Python and the newest Airflow."""
    run_side_by_side(session, *([f"packages/{package}/tests"] for package in ("http-core", *PACKAGES)))


@nox.session
@nox.parametrize(
    "case", MATRIX, ids=[f"{case.package}, {case.pins.removesuffix(f'-{case.package}')}" for case in MATRIX]
)
def tests(session: nox.Session, case: Case) -> None:
    """Run a package's tests on its built wheel, installed alone."""
    wheel = build_package(session, case.package, WORK / "dist")
    test_wheel(session, case, wheel, *session.posargs)


@nox.session
def integration(session: nox.Session) -> None:
    """Test on real schedulers, databases and sockets. `-- --full` adds the slow tests and other Airflows."""
    if any(Path(argument.partition("::")[0]).exists() for argument in session.posargs):
        session.run(development() / "pytest", *session.posargs)
        return
    environments.python_for(NEWEST)  # both halves use it, and must not build it at once
    of_the_proxy = integration_tests_of(PROXY)
    run_side_by_side(session, of_the_proxy, [f"--ignore={path}" for path in of_the_proxy])


@nox.session
def faults(session: nox.Session) -> None:
    """Run 200 seeded fault trials of each product, or `-- --trials N`."""
    environments.python_for(NEWEST)
    options = ["--full", "-s", "--trials=200"]
    of_cian = [*sorted(ROOT.glob("tests-integration/faults/test_cian_*.py")), "tests-integration/cian/test_stories.py"]
    of_the_proxy = sorted(ROOT.glob("tests-integration/faults/test_proxy_*.py"))
    run_side_by_side(session, [*of_cian, *options], [*of_the_proxy, *options])


@nox.session
def bench(session: nox.Session) -> None:
    """Measure both packages beside the earlier releases, or only the benchmarks named after `--`."""
    path = os.pathsep.join(["tests-integration", f"packages/{PROXY}/tests"])
    session.run(development() / "python", "-m", "benchmarks", *session.posargs, env={"PYTHONPATH": path})


@nox.session
def docs(session: nox.Session) -> None:
    """Check that the manual's copied examples and references are current, and build it into site/."""
    folder = tools()
    session.run(folder / "python", "docs/refresh.py", "--check")
    session.run(folder / "zensical", "build", "--clean", "--strict")


@nox.session
def refresh_docs(session: nox.Session) -> None:
    """Copy the examples and the docstrings into the manual's pages."""
    session.run(tools() / "python", "docs/refresh.py")


@nox.session
def build(session: nox.Session) -> None:
    """Put both sdists, and the wheels built from them, in dist/."""
    shutil.rmtree(DIST, ignore_errors=True)
    for package in PACKAGES:
        build_package(session, package, DIST)


@nox.session
def release(session: nox.Session) -> None:
    """Check, build and test both packages, or `-- NAME`. Nothing is uploaded without --upload."""
    parser = argparse.ArgumentParser(prog="./nox -s release --")
    parser.add_argument("name", nargs="?", help="a package, or its tag NAME-vX.Y.Z")
    parser.add_argument("--upload", action="store_true")
    parser.add_argument("--index-url", help="a private index to check for the version")
    parser.add_argument("--publish-url", help="that index's upload address")
    options = parser.parse_args(session.posargs)
    if options.upload and bool(options.index_url) != bool(options.publish_url):
        session.error("give --index-url and --publish-url together, so that the check and the upload meet one index")
    packages = [name for name in PACKAGES if options.name in (None, name, f"{name}-v{version_of(name)}")]
    if not packages:
        current = ", ".join(f"{name}[-v{version_of(name)}]" for name in PACKAGES)
        session.error(f"{options.name!r} is not a package at its current version: {current}")
    if changes := session.run("git", "status", "--porcelain", silent=True):
        session.error(f"the work tree has uncommitted changes:\n{changes}")
    for package in packages:
        check_releasable(session, package, options.index_url)

    shutil.rmtree(DIST, ignore_errors=True)
    wheels = {package: build_package(session, package, DIST) for package in packages}
    for case in MATRIX:
        if case.package in wheels:
            test_wheel(session, case, wheels[case.package])
    paths = [path for package in packages for path in integration_tests_of(package)]
    session.run(development() / "pytest", *paths, env={"CI": "true"})  # so that a missing program skips nothing
    if options.upload:
        session.run("uv", "publish", *([f"--publish-url={options.publish_url}"] if options.publish_url else []))
    else:
        session.log("dist/ is ready. Nothing was uploaded: add --upload for that.")


@nox.session
def demo_environment(session: nox.Session) -> None:
    """Install what quickstart/demo.sh runs on: only what a user of both packages would have."""
    environment("demo", "--editable", f"packages/{CIAN}[excel,postgres]", "--editable", f"packages/{PROXY}")


@nox.session
def pin(session: nox.Session) -> None:
    """Rewrite tests-integration/constraints/ from the newest versions that fit. `-- --keep` moves only what it must."""

    def resolve(name: str, python: str, lines: list[str], *options: str) -> None:
        command = ["uv", "pip", "compile", "--quiet", "--universal", "--no-header", "--no-annotate"]
        command += [f"--python-version={python}", f"--output-file={constraints(name)}", *options]
        if "--keep" not in session.posargs and "--upgrade" not in options:
            command.append("--upgrade")
        subprocess.run(command, input="\n".join(lines), stdout=subprocess.DEVNULL, text=True, check=True)

    for version, airflow in AIRFLOWS.items():
        groups = ["integration", "types", "lint", "docs", "release"] if version == NEWEST else ["test", "cluster"]
        bounds = [f"apache-airflow=={airflow.release}", *OLD_AIRFLOW_BOUNDS.get(version, [])]
        options = [*projects(*airflow.packages), *(f"--group={group}" for group in groups)]
        resolve(f"airflow-{version}", airflow.python, bounds, "--constraints=-", *options)
    for package, version, first in ((CIAN, "2.9", "2.9.1"), (PROXY, "3.1", "3.1.0")):
        bounds = [f"apache-airflow=={first}", *OLD_AIRFLOW_BOUNDS[version], *OLD_AIRFLOW_BOUNDS.get(first, [])]
        options = ["--resolution=lowest-direct", "--upgrade", *projects(package)]
        resolve(f"lowest-{package}", AIRFLOWS[version].python, bounds, "--constraints=-", *options)
    for name, packages in OTHER_SCHEDULERS.items():
        resolve(name, "3.11", packages, "-")


def projects(*packages: str) -> list[str]:
    """uv's arguments for these packages and their extras. `clickhouse` is left out, since it needs Airflow 2.11."""
    extras = ["excel", "parquet", "postgres", "s3"] if CIAN in packages else ["postgres"]
    return [*(f"packages/{package}/pyproject.toml" for package in packages), *(f"--extra={name}" for name in extras)]


def integration_tests_of(package: str) -> list[Path]:
    folder = ROOT / "tests-integration"
    return [path for pattern in INTEGRATION_TESTS[package] for path in sorted(folder.glob(pattern))]


def run_side_by_side(session: nox.Session, *selections: Sequence[str | Path]) -> None:
    """Run pytest on each selection at once, since one of them seldom fills two cores. Print each output as it ends."""
    pytest = development() / "pytest"

    def run(selection: Sequence[str | Path]) -> int:
        command = [pytest, *selection, *session.posargs]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(done.stdout, flush=True)
        return done.returncode

    with ThreadPoolExecutor() as pool:
        statuses = set(pool.map(run, selections))
    # With `-k`, some selections may be left without a test.
    if statuses - {NO_TESTS_SELECTED} != {0}:
        session.error("some tests failed, or none ran")


def version_of(package: str) -> str:
    source = next((ROOT / "packages" / package / "src").glob("*/__init__.py")).read_text()
    return re.findall(r'^__version__ = "(.+)"', source, re.MULTILINE)[0]


def build_package(session: nox.Session, package: str, folder: Path) -> Path:
    """Build the sdist, and the wheel from the sdist; check their metadata and return the wheel."""
    session.run("uv", "build", "--quiet", "--no-create-gitignore", f"--out-dir={folder}", f"packages/{package}")
    stem = f"{package.replace('-', '_')}-{version_of(package)}"
    wheel = folder / f"{stem}-py3-none-any.whl"
    session.run(tools() / "twine", "check", "--strict", folder / f"{stem}.tar.gz", wheel)
    return wheel


def test_wheel(session: nox.Session, case: Case, wheel: Path, *pytest_arguments: str) -> None:
    python = environments.build(
        WORK / "envs" / "-".join(case),
        case.python,
        *("-c", constraints(case.pins), "--group=test", f"--reinstall-package={case.package}"),
        f"{wheel}[{EXTRAS[case.package]}]",
    )
    # The core too, since its httpx and tenacity differ from case to case.
    for package in ("http-core", case.package):
        session.run(python.with_name("pytest"), "--quiet", f"packages/{package}/tests", *pytest_arguments)


def check_releasable(session: nox.Session, package: str, index_url: str | None) -> None:
    version = version_of(package)
    changelog = Path("packages", package, "CHANGELOG.md")
    if not re.search(rf"^## {re.escape(version)}(\s|$)", changelog.read_text(), re.MULTILINE):
        session.error(f"{changelog} has no entry '## {version}'")
    command = ["uv", "pip", "compile", "--no-deps", "--no-cache", "-"]
    command += [f"--default-index={index_url}"] if index_url else []
    lookup = subprocess.run(command, input=f"{package}=={version}", capture_output=True, text=True)
    if lookup.returncode == 0:
        session.error(f"{package} {version} is already published; raise its version")
    # An index that refuses to answer gives "no solution" too.
    if "No solution found" not in lookup.stderr or re.search("401 Unauthorized|403 Forbidden", lookup.stderr):
        session.error(f"cannot tell whether {package} {version} is published:\n{lookup.stderr}")
