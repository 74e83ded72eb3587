"""Run the benchmarks whose names start with the arguments, or all of them."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.harness import BENCHMARKS
from quickstart import WORK

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name.startswith(("cian", "proxy")):
        importlib.import_module(f"benchmarks.{module.name}")

chosen = [run for name, run in BENCHMARKS.items() if name.startswith(tuple(sys.argv[1:]) or "")]
if not chosen:
    sys.exit(f"no such benchmark; there are: {', '.join(BENCHMARKS)}")

rows = []
print(report.HEADER)
for run in chosen:
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        for row in run(Path(scratch)):
            rows.append(row)
            print(report.table_line(row), flush=True)

output = WORK / "bench"
output.mkdir(parents=True, exist_ok=True)
(output / "table.md").write_text("\n".join([report.HEADER, *map(report.table_line, rows), ""]))
report.draw(rows, output / "performance.png")
print(f"\nThe table and its chart are in {output}")
