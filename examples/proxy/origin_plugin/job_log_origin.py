"""An origin for a file to which jobs append one JSON line when they succeed. Its path is the connection's Host."""

import json
from datetime import datetime
from itertools import islice
from pathlib import Path

from airflow.sdk import BaseHook

from dagrun_proxy.models import ExternalRunEvent, FetchRunsRequest, FetchRunsResult


class JobLogOrigin:
    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id

    def fetch_runs(self, request: FetchRunsRequest) -> FetchRunsResult:
        # The file only grows, so a position in it is a safe page token.
        with Path(BaseHook.get_connection(self.conn_id).host).open("rb") as log:
            log.seek(int(request.page_token or 0))
            entries = [json.loads(line) for line in islice(log, request.page_size)]
            position = log.tell()
        runs = (
            ExternalRunEvent(
                origin="job_log",
                subscription_alias=subscription.alias,
                origin_job_id=entry["job"],
                source_run_id=entry["id"],
                logical_date=datetime.fromisoformat(entry["date"]),
                observed_at=datetime.fromisoformat(entry["finished"]),
            )
            for entry in entries
            for subscription in request.subscriptions
            if subscription.origin_job_id == entry["job"]
        )
        return FetchRunsResult(
            runs=tuple(run for run in runs if run.observed_at in request.window),
            next_page_token=str(position) if len(entries) == request.page_size else None,
        )
