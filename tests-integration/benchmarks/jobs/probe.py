"""Measures a job from inside its own process, so that starting Python and Airflow is left out."""

import json
import re
import sys
import time
from pathlib import Path

ARGUMENTS = json.loads(sys.argv[1])


def megabytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(work):
    """Print the seconds, CPU seconds, peak megabytes over idle and result of `work()`."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    idle, started, cpu = megabytes("VmRSS"), time.perf_counter(), time.process_time()
    result = work()
    measured = {
        "seconds": time.perf_counter() - started,
        "cpu": time.process_time() - cpu,
        "megabytes": megabytes("VmHWM") - idle,
        "result": result,
    }
    print(f"\nMEASURED {json.dumps(measured, default=str)}", file=sys.__stdout__, flush=True)
