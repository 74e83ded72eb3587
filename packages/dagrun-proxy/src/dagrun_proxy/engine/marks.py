"""The Variable in which a collector task keeps each alias's mark."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime

from airflow.sdk import Variable

from dagrun_proxy._values import parse_time
from dagrun_proxy.errors import AirflowException

_PROBE = "dagrun_marks_probe"
_LOOKUPS = 5
_EXAMPLE = '{"marks": [{"alias": "orders", "mark": "2026-01-31T00:00:00Z"}]}'


class Marks:
    """No id appears in the Variable's key, and no alias as a JSON key.

    Airflow takes any key that contains a word such as "proxy" or "token" for a secret's, and would hide the marks.
    """

    def __init__(self, dag_id: str, task_id: str, map_index: int | None = None) -> None:
        self._task = f"{dag_id}:{task_id}" + ("" if map_index in (None, -1) else f":{map_index}")
        self.key = f"dagrun_marks_{hashlib.sha256(self._task.encode()).hexdigest()[:16]}"

    def load(self) -> dict[str, datetime]:
        stored = self._look_up()
        try:
            entries = json.loads(stored)["marks"] if stored else []
            return {entry["alias"].strip(): parse_time(entry["mark"]) for entry in entries}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"the Variable {self.key!r} must look like {_EXAMPLE} ({error!r}). "
                "Correct it, or delete it to start afresh"
            ) from None

    def save(self, marks: Mapping[str, datetime]) -> None:
        entries = [{"alias": alias, "mark": mark.isoformat()} for alias, mark in sorted(marks.items())]
        Variable.set(self.key, json.dumps({"marks": entries}), f"dagrun-proxy marks of {self._task}")

    def _look_up(self) -> str | None:
        """Airflow reports a failed lookup as a missing Variable, and starting afresh would leave a hole."""
        for _ in range(_LOOKUPS):
            if stored := Variable.get(self.key, default=None):
                return str(stored)
            Variable.set(_PROBE, "ok", "dagrun-proxy reads this back to tell a missing Variable from a failed lookup")
            if not Variable.get(_PROBE, default=None):
                raise AirflowException(f"Variables cannot be read just now, so the marks in {self.key!r} are unknown")
        return None
