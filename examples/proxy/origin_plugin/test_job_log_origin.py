import json
from datetime import UTC, datetime

from job_log_origin import JobLogOrigin

from dagrun_proxy.models import ObservationWindow
from dagrun_proxy.testing import check_origin


def test_the_origin_keeps_the_contract(tmp_path, monkeypatch):
    log = tmp_path / "jobs.jsonl"
    entries = (
        {"job": "backup", "id": f"run-{day}", "date": f"2026-03-0{day}T00:00Z", "finished": "2026-03-09T06:00Z"}
        for day in range(1, 6)
    )
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    monkeypatch.setenv("AIRFLOW_CONN_LOG", json.dumps({"conn_type": "generic", "host": str(log)}))
    march = ObservationWindow(datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC))

    runs = check_origin(JobLogOrigin("log"), ["backup"], march)

    assert len(runs) == 5
