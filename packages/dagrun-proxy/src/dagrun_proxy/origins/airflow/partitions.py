"""Read every run of some partitions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.hooks.rows import BareRun
from dagrun_proxy.hooks.spans import Spans
from dagrun_proxy.models import ExternalRunEvent, PartitionRange
from dagrun_proxy.origins.airflow.events import EventMaker
from dagrun_proxy.origins.airflow.followed import split_by_kind
from dagrun_proxy.origins.airflow.runs import RunReader
from dagrun_proxy.origins.airflow.task_states import TaskStates
from dagrun_proxy.origins.shared import subscriptions_of


def read_partitions(reader: RunReader, ranges: Sequence[PartitionRange]) -> Iterator[ExternalRunEvent]:
    by_run_after = [each for each in ranges if each.subscription.partition_by == "run_after"]
    yield from _events_within(reader, by_run_after, reader.due_in(by_run_after))

    by_date = [each for each in ranges if each.subscription.partition_by != "run_after"]
    yield from _events_within(reader, by_date, chain(reader.dated_near(by_date), reader.partitioned_near(by_date)))


def _events_within(
    reader: RunReader, ranges: Sequence[PartitionRange], runs: Iterable[BareRun]
) -> Iterator[ExternalRunEvent]:
    subscriptions = {each.alias: each for each in subscriptions_of(ranges)}
    wanted = Spans((each.first, each.last) for each in ranges)
    of_dags, of_tasks = split_by_kind(subscriptions.values())
    dag_events, task_events = EventMaker(reader.hook, of_dags), EventMaker(reader.hook, of_tasks)
    states = TaskStates(reader, of_tasks)

    def is_wanted(event: ExternalRunEvent) -> bool:
        partition = subscriptions[event.subscription_alias].partition_of(event)
        return partition is not None and partition in wanted

    for batch in batches(runs, reader.page_size):
        yield from filter(is_wanted, dag_events.events_of(batch))
        with_tasks = [run for run in batch if any(map(is_wanted, task_events.events_of([run])))]
        for sighting in states.read(with_tasks):
            if sighting.instances and is_wanted(sighting.run_event):
                yield sighting.event(fallback_end=sighting.run_event.observed_at)
