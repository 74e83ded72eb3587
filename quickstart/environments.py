"""Virtual environments that hold one Airflow version and this checkout's packages."""

import functools
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from quickstart import ROOT, WORK


class Airflow(NamedTuple):
    release: str
    python: str
    packages: tuple[str, ...]


CIAN, PROXY = "airflow-provider-cian", "dagrun-proxy"
AIRFLOWS = {
    "2.9": Airflow("2.9.1", "3.10", (CIAN,)),
    "2.11": Airflow("2.11.2", "3.11", (CIAN,)),
    "3.1": Airflow("3.1.8", "3.11", (CIAN, PROXY)),
    "3.4": Airflow("3.4.1", "3.11", (CIAN, PROXY)),
}
NEWEST = "3.4"
EXTRAS = {CIAN: "excel,parquet,postgres", PROXY: "postgres"}


def constraints(name: str) -> Path:
    return ROOT / "tests-integration" / "constraints" / f"{name}.txt"


def editable(package: str) -> list[str]:
    """The installer's arguments for a package of this checkout, with all its extras."""
    return ["--editable", f"{ROOT / 'packages' / package}[{EXTRAS[package]}]"]


def build(folder: Path, python: str, *requirements: str | Path) -> Path:
    """Create or update an environment with uv, which ``./nox`` provides, and return its interpreter."""
    subprocess.run(["uv", "venv", "--quiet", "--allow-existing", "--python", python, folder], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", folder, *requirements], check=True, cwd=ROOT)
    return folder / "bin" / "python"


@functools.cache
def python_for(version: str) -> Path:
    """The interpreter of a cluster on this Airflow version. ``QUICKSTART_ENVS`` names ready-made ones."""
    if ready := os.environ.get("QUICKSTART_ENVS"):
        return Path(ready) / version / "bin" / "python"
    airflow = AIRFLOWS[version]
    packages = [argument for package in airflow.packages for argument in editable(package)]
    pins = constraints(f"airflow-{version}")
    return build(WORK / "envs" / version, airflow.python, "-c", pins, "--group=cluster", *packages)
