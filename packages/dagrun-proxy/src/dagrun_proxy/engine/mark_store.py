"""The Variable that holds a collector task's marks."""

from dagrun_proxy.engine import variables
from dagrun_proxy.engine.marks import Entry, Marks, format_marks, parse_marks
from dagrun_proxy.engine.variables import CollectorTask


class MarkStore:
    """`marks` are those that were last loaded or saved."""

    def __init__(self, task: CollectorTask) -> None:
        self._task = task
        self.marks: dict[str, Entry] = {}

    def load(self) -> Marks:
        """Read the marks. A person, or another collection, may have changed them since the last time."""
        key = self._task.marks_key
        self.marks = self.marks | parse_marks(variables.read_variable(key), key)
        return self.marks

    def update(self, changed: Marks) -> None:
        self.marks = {**self.marks, **changed}
        description = f"dagrun-proxy marks of {self._task.name}"
        variables.write_variable(self._task.marks_key, format_marks(self.marks), description)
