"""Read what changed in a window. Subscriptions to DAGs and to tasks share one listing of runs."""

from collections.abc import Iterable

from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.models import ExternalRunEvent, FetchRunsRequest, Problem
from dagrun_proxy.origins.airflow.events import EventMaker
from dagrun_proxy.origins.airflow.followed import dag_ids_of, split_by_kind, task_of
from dagrun_proxy.origins.airflow.missing_tasks import MissingTaskFinder
from dagrun_proxy.origins.airflow.runs import RunReader
from dagrun_proxy.origins.airflow.task_changes import Settled, TaskChanges
from dagrun_proxy.origins.airflow.task_states import TaskStates
from dagrun_proxy.origins.shared import Answer, blame


class ChangeReader:
    def __init__(self, runs: RunReader, request: FetchRunsRequest, settled_before: Settled) -> None:
        self._runs = runs
        self._request = request
        self._of_dags, self._of_tasks = split_by_kind(request.subscriptions)
        self._tasks = TaskChanges(runs, TaskStates(runs, self._of_tasks), request.window, settled_before)

    @property
    def settled(self) -> Settled:
        return self._tasks.settled

    def read(self) -> Answer:
        request = self._request
        maker = EventMaker(self._runs.hook, self._of_dags)
        changed = self._runs.changed_in(request.window, dag_ids_of(request.subscriptions), by_hand=bool(self._of_dags))
        for runs in batches(changed, request.page_size):
            yield from maker.events_of(runs)
            yield from self._for_tasks(self._tasks.in_runs(runs))
        yield from self._for_tasks(self._tasks.in_other_runs())

        suspects = [each for each in self._of_tasks if task_of(each) in self._tasks.left_out]
        yield from self._for_tasks(MissingTaskFinder(self._runs.hook).ask_dags(suspects))

    def _for_tasks(self, answer: Iterable[ExternalRunEvent | Problem]) -> Answer:
        """Tasks need a permission that DAG runs do not, so a failure ends the reading only for their subscriptions."""
        if not self._of_tasks:
            return
        try:
            yield from answer
        except AirflowApiError as error:
            yield from blame(self._of_tasks, error)
            self._of_tasks = []
