from pathlib import Path

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian._compat import object_storage_path
from airflow_provider_cian.destinations.files.remote import RemoteFolder
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator, CianBuilderReportsRangeOperator
from airflow_provider_cian.transfers.cian_to_excel import CianToExcelOperator

BASE = "s3://aws_default@my-archive-bucket/cian"
DAY = "2026-03-01"
RANGE = {"date_from": DAY, "date_to": "2026-03-03", "account_ids": "all"}


def files_in(bucket):
    """The records and their markers, without the samples of tokens."""
    return {key: content for key, content in bucket.contents().items() if "/.tokens/" not in key}


@pytest.mark.parametrize("spell", [str, object_storage_path])
def test_the_same_files_as_on_disk(cian, bucket, run_at, tmp_path, spell):
    local = CianBuilderReportsRangeOperator(task_id="t", base_dir=tmp_path, **RANGE).execute(run_at(0))
    remote = CianBuilderReportsRangeOperator(task_id="t", base_dir=spell(BASE), **RANGE).execute(run_at(0))
    assert remote[0]["path"] == f"{BASE}/111/run_0/{DAY}.json"
    assert object_storage_path(remote[0]["path"]).read_bytes() == Path(local[0]["path"]).read_bytes()
    on_disk = {f"cian/{file.relative_to(tmp_path)}": file.read_bytes() for file in tmp_path.rglob("*.json*")}
    assert files_in(bucket) == on_disk


def test_a_sample_that_another_host_overwrites_fails_no_day(cian, bucket, monkeypatch, run_at):
    read = RemoteFolder.read
    monkeypatch.setattr(RemoteFolder, "read", lambda self, name: b"{}" if "/.tokens/" in name else read(self, name))
    assert len(CianBuilderReportsRangeOperator(task_id="t", base_dir=BASE, **RANGE).execute(run_at(0))) == 6


def test_failed_foreign_and_emptied_days(cian, bucket, connect, run_at):
    def collect(conn_id):
        return CianBuilderReportsOperator(task_id="t", cian_conn_id=conn_id, date=DAY, base_dir=BASE).execute(run_at(0))

    connect("first", cian.connection("111") | {"login": None})
    connect("second", cian.connection("222") | {"login": None})
    collect("first")
    good = files_in(bucket)
    cian.set_reports("111", DAY, [*cian.reports("111", DAY) * 100, {"id": 1}])
    for conn_id, cause in (("first", "record 801"), ("second", "another cabinet")):
        with pytest.raises(AirflowException, match=cause):
            collect(conn_id)
        assert files_in(bucket) == good
    cian.set_reports("111", DAY, [])
    assert collect("first") is None
    assert good.keys() - bucket.contents().keys() == {f"cian/run_0/{DAY}.json"}


@pytest.mark.parametrize("spell", [str, object_storage_path])
def test_a_workbook(cian, bucket, run_at, spell):
    assert CianToExcelOperator(task_id="t", path=spell(f"{BASE}.xlsx"), **RANGE).execute(run_at(0)) == f"{BASE}.xlsx"
    assert bucket.contents()["cian.xlsx"].startswith(b"PK")
