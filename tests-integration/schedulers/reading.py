"""Short ways to ask an origin."""

import asyncio

from model.shorthand import ago

from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.engine.sides import connect
from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.engine.watch import glance
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Problem
from dagrun_proxy.triggers.source import SourceChangedTrigger


def follow(job, alias="a", **options):
    return {"origin_job_id": job, "alias": alias, "origin_options": options}


def changes(origin, *subscriptions, since=None, page_size=1000):
    window = ObservationWindow(since or ago(hours=1), None)
    found = list(origin.fetch_changes(FetchRunsRequest(parse_subscriptions(subscriptions), window, page_size)))
    assert [item for item in found if isinstance(item, Problem)] == []
    return found


def states(events):
    return {event.source_run_id: event.state for event in events}


def problems(origin, *subscriptions):
    return {each.alias: each.reason for each in origin.check_subscriptions(parse_subscriptions(subscriptions))}


def watch(origin, subscription, *, seconds, meanwhile=lambda: None):
    """Defer as a collector does, let something happen at the source, and return what the trigger fires with."""
    settings = Settings(origin, "unused", origin, parse_subscriptions([subscription]))
    with connect(settings) as sides:
        known = glance(sides, leave_out=())
    assert not known.unread
    deferred = SourceChangedTrigger.of(settings, settings.subscriptions, known.sightings, ago(seconds=-seconds), 1)
    _, stored = deferred.serialize()

    async def fire():
        event, _ = await asyncio.gather(anext(SourceChangedTrigger(**stored).run()), asyncio.to_thread(meanwhile))
        return event.payload

    return asyncio.run(fire())
