"""Send prepared POSTs with no more than a pooled client, which shows what the server alone costs."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from probe import ARGUMENTS, measure

connection = json.loads(os.environ["AIRFLOW_CONN_TARGET"])
client = httpx.Client(base_url=connection["host"], headers=connection["extra"], timeout=60, trust_env=False)
posts = json.loads(Path(ARGUMENTS["file"]).read_text())


def send_all():
    with ThreadPoolExecutor(ARGUMENTS["connections"]) as pool:
        return len(list(pool.map(lambda post: client.post(post[0], json=post[1]).raise_for_status(), posts)))


measure(send_all)
