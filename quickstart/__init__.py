"""Throw-away clusters, databases and servers for the demo, the tests and the benchmarks."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".work"

# Every server here is on loopback, where a company's proxy cannot reach. Child processes inherit this.
for _name in ("no_proxy", "NO_PROXY"):
    os.environ[_name] = ",".join(filter(None, [os.environ.get(_name), "127.0.0.1,localhost"]))
