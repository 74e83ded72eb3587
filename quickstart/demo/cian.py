"""airflow-provider-cian collects a week from the sandbox."""

from pathlib import Path

from rich.table import Column, Table

from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster
from quickstart.demo.steps import check, console, first_run, returned, step


def show_cian(target: Cluster, sandbox: CianSandbox) -> None:
    with step("Collecting a week of three Cian cabinets from the sandbox"):
        run = first_run(target, "cian_week")
        rows: dict[str, dict[str, int]] = {}
        for file in returned(target, run, "files"):
            count = len(Path(file["path"]).read_text().splitlines())
            check(count == len(sandbox.reports(file["account_id"], file["date"])), f"{file['path']} is incomplete")
            rows.setdefault(Path(file["path"]).name, {})[file["account_id"]] = count
        check([len(day) for day in rows.values()] == [len(sandbox.tokens)] * 7, "some days are missing")
        workbook = returned(target, run, "workbook")
        check(Path(workbook).is_file(), f"{workbook} was not written")
    cabinets = (Column(f"cabinet {cabinet}", justify="right") for cabinet in sandbox.tokens)
    table = Table("Rows in", *cabinets, box=None, pad_edge=False)
    for name, counts in rows.items():
        table.add_row(name, *map(str, counts.values()))
    console.print("\n[bold]airflow-provider-cian")
    console.print(f"Files     {target.home / 'cian'}/CABINET/RUN/\nWorkbook  {workbook}", table, sep="\n")
