"""Short ways to ask an origin."""

from model.shorthand import ago

from dagrun_proxy.engine.subscriptions import parse_subscriptions
from dagrun_proxy.models import FetchRunsRequest, ObservationWindow, Problem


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
