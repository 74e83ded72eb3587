"""The collector of a story, as a task for a forked process."""

import itertools
import json
import logging
import os
import re
import signal
import time
from typing import NamedTuple
from unittest import mock

from model.shorthand import collector, follow, synthesize
from model.world import task_context

from dagrun_proxy._http import Retry
from dagrun_proxy.errors import AirflowApiError
from dagrun_proxy.hooks.airflow_api import AirflowApiHook


class Kill(NamedTuple):
    """Die just before this request, counted among those whose method and path match. Others may be under way."""

    pattern: str
    number: int


def settings_of(story):
    """Return the operator's arguments."""
    subscriptions = []
    for each in story.setup.follows:
        more = synthesize(most=10) if each.synthesises else {}
        if each.by_interval_end:
            more["partition_by"] = "data_interval_end"
        if each.scheduled_only:
            more["run_types"] = ["scheduled"]
        subscriptions.append(follow(each.job, each.alias, each.task, mirror_failures=each.mirrors, **more))
    setup = story.setup
    return {
        "conn_id": setup.conn_id,
        "origin": setup.origin,
        "subscriptions": subscriptions,
        "page_size": story.page_size,
    }


def collection(lane, story, window, url, timeout, kill=None):
    """Return the task. Its back-off is a fiftieth of the real one."""
    login = lane.cluster.api.headers["Authorization"]
    api = json.dumps({"conn_type": "http", "host": url, "extra": {"Authorization": login, "timeout": timeout}})
    source = api if story.setup.origin == "airflow" else lane.database_url.replace("postgresql:", "postgres:")
    connections = {f"AIRFLOW_CONN_{story.setup.conn_id.upper()}": source, "AIRFLOW_CONN_TARGET": api}
    context = task_context(*window)
    context["ti"].dag_id = story.setup.dag_id
    settings = settings_of(story)
    operator = collector(*settings.pop("subscriptions"), **settings)

    def hurry(seconds):
        time.sleep(seconds / 50)

    def task():
        logging.disable(logging.CRITICAL)
        try:
            with (
                mock.patch.dict(os.environ, connections),
                mock.patch("dagrun_proxy.hooks.airflow_api.Retry", return_value=Retry(sleep=hurry)),
                mock.patch("dagrun_proxy.engine.collection.sleep", hurry),
                mock.patch.object(AirflowApiHook, "request", _dying(AirflowApiHook.request, kill)),
                mock.patch.object(type(operator), "log"),  # it warns that it is outside a worker
                AirflowApiHook("target") as hook,
                mock.patch("dagrun_proxy.engine.variables.read_variable", _Variables(hook).get),
                mock.patch("dagrun_proxy.engine.variables.write_variable", _Variables(hook).set),
            ):
                return operator.execute(context)
        finally:
            logging.disable(logging.NOTSET)

    return task


def _dying(request, kill):
    count = itertools.count(1)

    def request_or_die(hook, method, path, **options):
        if kill and re.search(kill.pattern, f"{method} {path}") and next(count) == kill.number:
            os.kill(os.getpid(), signal.SIGKILL)
        return request(hook, method, path, **options)

    return request_or_die


class _Variables:
    """Outside a worker there is no task API, so the real Variables are reached through the public one."""

    def __init__(self, hook):
        self._hook = hook

    def get(self, key):
        try:
            return self._hook.request("GET", f"/variables/{key}")["value"]
        except AirflowApiError as error:
            if error.status == 404:
                return None
            raise

    def set(self, key, value, description=None):
        entity = {"key": key, "value": value}
        action = {"action": "create", "entities": [entity], "action_on_existence": "overwrite"}
        answer = self._hook.request("PATCH", "/variables", json={"actions": [action]})
        if errors := answer["create"]["errors"]:
            raise AirflowApiError(str(errors))
