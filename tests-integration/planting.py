"""Plant a fault in a package, to show that a test can fail.

A fault names a function, method or constant, and builds its broken replacement from the sound original. This module
is also the pytest plugin that plants one fault before the tests of a child process run.
"""

import os
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from quickstart import ROOT

_CHOSEN = "PLANTED_FAULT"


class Fault(NamedTuple):
    """`target` is `module:name` or `module:Class.name`, and `spoil` turns the original into its replacement."""

    target: str
    spoil: Callable[[Any], Any]


def run_with_fault(table, name, *pytest_args):
    """Run pytest with the fault `name` of the mapping at `table`, given as `module:NAME`. Return its output."""
    command = [sys.executable, "-m", "pytest", "-x", "--tb=line", "--show-capture=no", "-p", "no:cacheprovider"]
    path = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "tests-integration"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {_CHOSEN: f"{table}={name}", "PYTHONPATH": path}
    done = subprocess.run([*command, "-p", "planting", *pytest_args], env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def pytest_collection_finish():
    """By now the tests have configured and imported Airflow, so the package may be imported too."""
    table, _, name = os.environ[_CHOSEN].partition("=")
    plant(pkgutil.resolve_name(table)[name].fault)


def plant(fault):
    module_name, _, path = fault.target.partition(":")
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module_name}:{owner_path}")
    sound = getattr(owner, name)
    broken = fault.spoil(sound)
    setattr(owner, name, broken)
    if owner_path:
        return
    # `from module import name` has left the original in other modules.
    package = module_name.partition(".")[0]
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith(package) and vars(module).get(name) is sound:
            setattr(module, name, broken)
