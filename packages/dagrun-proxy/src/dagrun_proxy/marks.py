"""The Variable in which a collector task keeps each alias's mark."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime

from airflow.sdk import Variable

from dagrun_proxy.values import parse_time

_MAX_KEY_CHARS = 250


class Marks:
    """Stored as `{"marks": {alias: ISO 8601 time}}`."""

    def __init__(self, dag_id: str, task_id: str, map_index: int | None = None) -> None:
        # Ids may hold dots, but no colon.
        key = f"dagrun_proxy:{dag_id}:{task_id}" + (f":{map_index}" if map_index not in (None, -1) else "")
        if len(key) > _MAX_KEY_CHARS:
            key = f"{key[:200]}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        self.key = key

    def load(self) -> dict[str, datetime]:
        # Airflow reports a failed lookup as a missing Variable, and starting afresh would leave a hole.
        stored = Variable.get(self.key, default=None) or Variable.get(self.key, default=None)
        try:
            marks = json.loads(stored)["marks"] if stored else {}
            return {alias.strip(): parse_time(mark) for alias, mark in marks.items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f'the Variable {self.key!r} must look like {{"marks": {{"alias": "2026-01-31T00:00:00Z"}}}} '
                f"({error!r}). Correct it, or delete it to start afresh"
            ) from None

    def save(self, marks: Mapping[str, datetime]) -> None:
        stored = {"marks": {alias: mark.isoformat() for alias, mark in sorted(marks.items())}}
        Variable.set(self.key, json.dumps(stored), "The time up to which dagrun-proxy has delivered each alias.")
