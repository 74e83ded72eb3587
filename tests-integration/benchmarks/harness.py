"""What a benchmark is made of: environments, measured processes and result rows."""

import functools
import json
import os
import subprocess
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from quickstart import WORK, environments

BENCHMARKS = {}
JOBS = Path(__file__).parent / "jobs"


def benchmark(function):
    """Register a generator of `Row`s, which is given a scratch folder."""
    BENCHMARKS[function.__name__] = function
    return function


@dataclass
class Row:
    """One comparison within one run. A ratio above 1 means that ours is the better."""

    work: str
    ours: float
    reference: float
    against: str = "earlier release"
    unit: str = "s"
    target: float | None = None
    detail: str = ""

    @property
    def ratio(self):
        return self.reference / self.ours


@functools.cache
def python_with(airflow, *requirements):
    """A separate environment with this Airflow and these requirements, such as an earlier release."""
    name = "-".join([airflow, *requirements]).replace("==", "-")
    pins = environments.constraints(f"airflow-{airflow}")
    python = environments.AIRFLOWS[airflow].python
    return environments.build(
        WORK / "envs" / name, python, "-c", pins, "--group=cluster", "apache-airflow", *requirements
    )


def run_job(python, job, env, **arguments):
    """Run a script of jobs/ in a fresh process, and return what its `probe.measure` found."""
    command = [python, JOBS / f"{job}.py", json.dumps(arguments)]
    done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{job} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.rpartition("MEASURED ")[2].splitlines()[0])


def best(measure, repeats=3, by="seconds"):
    return min((measure() for _ in range(repeats)), key=itemgetter(by))


def cost(measured):
    requests = f"{len(measured['requests']):,} requests, " if measured.get("requests") else ""
    return f"{requests}{measured['cpu']:.2f} s CPU, {measured['megabytes']:.0f} MB"


def against_earlier(work, ours, earlier, target=None):
    detail = f"{cost(ours)}; against {cost(earlier)}"
    return Row(work, ours["seconds"], earlier["seconds"], target=target, detail=detail)
