"""Which followed tasks changed in a window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.hooks.rows import BareRun
from dagrun_proxy.models import ExternalRunEvent, ObservationWindow, RunState
from dagrun_proxy.origins.airflow.events import FINISHED_TASK
from dagrun_proxy.origins.airflow.followed import Task, TaskInRun
from dagrun_proxy.origins.airflow.instances import LOOP_GATE
from dagrun_proxy.origins.airflow.runs import RunReader, span_of
from dagrun_proxy.origins.airflow.task_states import TaskSighting, TaskStates

Settled = set[tuple[TaskInRun, datetime | None]]
"""Tasks that had finished before the window, each with the end date of its run."""


@dataclass
class TaskChanges:
    """Finds the tasks that changed in a window, and the unfinished ones. Call `in_runs`, and then `in_other_runs`.

    Attributes:
        settled_before: What the last reading found `settled`, which is not asked for again.
        left_out: The tasks that did not finish in a run that ended in the window. A rename looks like that.
    """

    runs: RunReader
    states: TaskStates
    window: ObservationWindow
    settled_before: Settled
    settled: Settled = field(default_factory=set)
    left_out: set[Task] = field(default_factory=set)

    def in_runs(self, runs: Iterable[BareRun]) -> Iterator[ExternalRunEvent]:
        """Yield the changes in these runs, each of which is given once."""
        unsettled = []
        for run in runs:
            keys = self.states.keys_in(run)
            settled = {(key, run.end_date) for key in keys if key not in self._changed} & self.settled_before
            self.settled |= settled
            if len(settled) < len(keys):
                unsettled.append(run)

        for sighting in self.states.read(unsettled):
            if event := self._news_in(sighting):
                yield event
        for run in unsettled:
            for key in self.states.keys_in(run):
                self._changed.pop(key, None)

    def in_other_runs(self) -> Iterator[ExternalRunEvent]:
        """Yield the changes in runs that did not change themselves."""
        for batch in batches(sorted(self._changed, key=self._changed.__getitem__), self.runs.page_size):
            moments = [self._changed.get(key) for key in batch]
            runs = self.runs.listed_at(moments, {key.dag_id for key in batch})
            yield from self.in_runs([run for run in runs if self._changed.keys() & self.states.keys_in(run)])

    @cached_property
    def _changed(self) -> dict[TaskInRun, datetime]:
        """The changed tasks that are still to be yielded, each with the moment that its run is listed at."""
        changed = {}
        for instance in self.states.instances.changed_in(self.window):
            for key in self.states.keys_in(instance):
                if instance.task_id == key.task_id or instance.operator == LOOP_GATE:
                    changed[key] = instance.listed_at
        return changed

    def _news_in(self, sighting: TaskSighting) -> ExternalRunEvent | None:
        key, run = sighting.key, sighting.run
        run_ended = run.end_date is not None and run.end_date in self.window
        # Only a finished instance proves that its task exists. One without a state may be left from an old name.
        if run_ended and not any(each.state in FINISHED_TASK for each in sighting.instances):
            self.left_out.add(Task(key.dag_id, key.task_id))
        if not sighting.instances:
            return None

        _, last = span_of(self.window)
        event = sighting.event(fallback_end=min(datetime.now(UTC), last))
        if event.state is RunState.UNFINISHED:
            return event
        # A loop may end long after its task, and then only the run shows it.
        loop_ended = sighting.instances[0].loop_iteration and (run_ended or event.observed_at in self.window)
        if key in self._changed or loop_ended:
            # A task with several instances belongs to the window in which the last one finishes.
            return event if event.observed_at <= last else None
        if run_ended:
            self.settled.add((key, run.end_date))
        return None
