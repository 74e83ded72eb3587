"""airflow-provider-cian collects a week from the sandbox, and then shows what the sandbox re-billed."""

import os
from pathlib import Path
from typing import Any

from rich.table import Column, Table

from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster
from quickstart.demo.steps import HOME, check, console, finished_run, first_run, returned, step
from quickstart.postgres import Postgres, find_binaries


def show_cian(target: Cluster, sandbox: CianSandbox) -> None:
    days = show_files(target, sandbox)
    if find_binaries():
        show_rebilling(target, sandbox, days)
        return
    absent = "PostgreSQL's server programs are not installed"
    check(os.environ.get("CI") != "true", absent)
    console.print(f"\n{absent}, so the re-billing report is left out.")


def show_files(target: Cluster, sandbox: CianSandbox) -> list[str]:
    """Return the days that were collected."""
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
    return sorted(Path(name).stem for name in rows)


def show_rebilling(target: Cluster, sandbox: CianSandbox, days: list[str]) -> None:
    def load() -> Any:
        run_id = target.trigger("cian_warehouse", conf={"first": days[0], "last": days[-1]})
        return returned(target, finished_run(target, "cian_warehouse", run_id), "rebilled")

    def spend(cabinet: str) -> float:
        return sum(record["billingPrice"] or 0 for day in days for record in sandbox.reports(cabinet, day))

    console.print()
    with Postgres(HOME / "postgres") as server:
        with step("Loading that week into PostgreSQL"):
            server.create_database("warehouse")
            target.add_connection("warehouse", **server.connection("warehouse"))
            target.wait_for_dag("cian_warehouse")
            check(load() == [], "a first load was reported as re-billing")
        with step("Letting the sandbox change some prices, and loading the week again"):
            before = {cabinet: spend(cabinet) for cabinet in sandbox.tokens}
            sandbox.revision += 1
            report = load()
            differences = {cabinet: difference for cabinet, *_, difference in report}
            for cabinet, old_spend in before.items():
                check(differences.get(cabinet, 0) == spend(cabinet) - old_spend, f"cabinet {cabinet} is misreported")

    headings = (Column(heading, justify="right") for heading in ("Prices", "Were, ₽", "Are now, ₽", "Difference, ₽"))
    table = Table("Cabinet", *headings, box=None, pad_edge=False)
    for cabinet, prices, old, new, difference in report:
        table.add_row(cabinet, str(prices), f"{old or 0:,.2f}", f"{new or 0:,.2f}", f"{difference:+,.2f}")
    console.print("\n[bold]What Cian re-billed[/], from the view cian_calls_rebilled", table, sep="\n")
