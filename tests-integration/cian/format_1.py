"""Runs a script of this folder under the package as it was in format 1."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from quickstart import ROOT

COMMIT = "85688e9"
SOURCES = ("packages/airflow-provider-cian/src", "packages/http-core/src")


def run_under_format_1(script, *arguments, **variables):
    archive = subprocess.run(["git", "archive", COMMIT, *SOURCES], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        path = os.pathsep.join(map(str, (Path(folder, SOURCES[0]), ROOT, ROOT / "tests-integration")))
        command = [sys.executable, Path(__file__).with_name(script), *arguments]
        subprocess.run(command, env=os.environ | variables | {"PYTHONPATH": path}, check=True)
