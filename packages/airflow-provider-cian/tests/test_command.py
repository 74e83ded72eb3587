import csv
import json
import os
import subprocess
import sys

import openpyxl
import pyarrow.parquet
import pytest

from airflow_provider_cian.cli import main
from quickstart.cian_sandbox import Answer

DAYS = ["2026-03-01", "2026-03-02"]
RANGE = ["--from", "01.03.2026", "--to", DAYS[1]]


def rows_in(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def cells_in(path):
    return [cell for sheet in openpyxl.load_workbook(path) for row in sheet.values for cell in row]


def test_check_tries_every_token_and_fails_if_one_does(cian, capsys):
    assert main(["check"]) == 0
    assert capsys.readouterr().out.count("ok ") == cian.count() == 3
    cian.tokens["222"] = "replaced"
    assert main(["--conn-id", "cian_default", "check"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["ok", "FAILED", "ok"]
    assert "cabinet '222'" in lines[1]
    assert "sandbox-token" not in lines[1]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".parquet"])
def test_export_writes_all_cabinets_by_day(cian, tmp_path, suffix):
    path = tmp_path / "new folder" / f"calls{suffix}"
    assert main(["export", *RANGE, "--output", str(path)]) == 0
    expected = [
        (day, cabinet, str(record["id"]), record["searcherPhone"])
        for day in DAYS
        for cabinet in cian.tokens
        for record in cian.reports(cabinet, day)
    ]
    rows = rows_in(path)
    assert [(str(row["date"]), row["account_id"], str(row["id"]), row["searcher_phone"]) for row in rows] == expected


@pytest.mark.parametrize("suffix", [".csv", ".json", ".parquet"])
def test_an_empty_period_gives_an_empty_file(cian, tmp_path, suffix):
    for day in DAYS:
        cian.set_reports("222", day, [])
    path = tmp_path / f"calls{suffix}"
    assert main(["export", *RANGE, "--output", str(path), "--account-id", "222"]) == 0
    assert rows_in(path) == []


@pytest.mark.parametrize(("options", "is_shown"), [([], False), (["--phones", "keep"], True)])
def test_a_workbook_masks_phones_unless_asked(cian, tmp_path, options, is_shown):
    path = tmp_path / "calls.XLSX"
    assert main(["export", *RANGE, "--output", str(path), *options]) == 0
    phone = cian.reports("333", DAYS[1])[0]["searcherPhone"]
    cells = cells_in(path)
    assert (phone in cells) is is_shown
    assert any(str(cell).endswith(phone[-4:]) for cell in cells)


def test_a_workbook_is_written_without_a_previous_period_that_fails(cian, tmp_path, capsys):
    path = tmp_path / "calls.xlsx"
    cian.fail(Answer.error(400, "Too old"), cabinet="222", key="2026-02-28")
    assert main(["export", *RANGE, "--output", str(path), "--language", "en"]) == 0
    said = capsys.readouterr().err
    assert ("no comparison" in said, "Too old" in said) == (True, True)
    assert openpyxl.load_workbook(path).sheetnames == ["Summary", "By building", "By day", "Records"]


def test_a_failed_day_leaves_the_old_file(cian, tmp_path, capsys):
    path = tmp_path / "calls.csv"
    path.write_text("old")
    cian.fail(Answer.error(400, "Bad day"), cabinet="222", key=DAYS[1])
    assert main(["export", *RANGE, "--output", str(path)]) == 1
    assert "Bad day" in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("calls.csv", "old")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "March"], "--from must be a day"),
        (["--from", "2026-04-01"], "is after --to"),
        (["--from", "2999-01-01", "--to", "2999-01-02"], "nothing to export yet"),
        (["--account-id", "999"], "'999' is not in Extra"),
        (["--conn-id", "misspelt"], "no connection 'misspelt'"),
    ],
)
def test_bad_options_are_named(cian, tmp_path, capsys, monkeypatch, options, cause):
    monkeypatch.setenv("CIAN_TOKEN", cian.tokens["111"])
    monkeypatch.setenv("CIAN_HOST", cian.url)
    assert main(["export", *RANGE, "--output", str(tmp_path / "calls.csv"), *options]) == 1
    assert cause in capsys.readouterr().err
    assert cian.count() == 0


def test_a_token_that_the_default_connection_lacks_is_not_ignored(cian, tmp_path, capsys, monkeypatch):
    command = ["export", *RANGE, "--output", str(tmp_path / "calls.csv")]
    monkeypatch.setenv("CIAN_TOKEN", "another-cabinets")
    assert main(command) == 1
    assert "not clear which you mean" in capsys.readouterr().err
    assert cian.count() == 0
    assert main([*command, "--conn-id", "cian_default"]) == 0


def test_an_unknown_suffix_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["export", *RANGE, "--output", "calls.xls"])
    assert ".xlsx, .csv" in capsys.readouterr().err


def test_a_token_is_enough_on_a_machine_without_airflows_database(cian, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    env |= {"AIRFLOW_HOME": str(tmp_path / "home"), "CIAN_HOST": cian.url, "CIAN_TOKEN": cian.tokens["222"]}
    program = "import sys; from airflow_provider_cian.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "export", *RANGE, "--output", "calls.json"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Wrote calls.json: 12 records of 1 cabinet(s), 2026-03-01 to 2026-03-02.\n", done.stderr
    assert "2/2" in done.stderr
    assert "Traceback" not in done.stderr
    assert rows_in(tmp_path / "calls.json")[0]["id"] == cian.reports("222", DAYS[0])[0]["id"]
