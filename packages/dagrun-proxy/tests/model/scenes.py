"""Short ways to make things happen in a `World`, and to see what came of them."""

import io
from datetime import datetime, timedelta

from model.shorthand import DAY, collector, day, follow
from model.world import Collection, task_context

from dagrun_proxy.cli.status import status as status_command
from dagrun_proxy.engine.marks import parse_marks
from dagrun_proxy.engine.variables import CollectorTask
from dagrun_proxy.status.notes import parse_notes
from dagrun_proxy.status.survey import Collector

TICK = timedelta(minutes=5)


def record(table, number, done, state="OK", job="orders"):
    done = done.isoformat() if isinstance(done, datetime) else done
    table.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (job, day(number).isoformat(), done, state))


def table_collector(*, date_zone=None, **offset):
    state = {"name": "state", "success_values": "OK", "failure_values": "BAD"}
    date = {"name": "day", "timezone": date_zone}
    columns = {"job_id": "job", "logical_date": date, "offset": {"name": "done", **offset}, "state": state}
    subscription = follow(origin_options={"table": "log", "columns": columns})
    return collector(subscription, origin="sqlalchemy", conn_id="history")


def finish(world, date, state, interval=None, dag_id="orders"):
    run = world.source.create(dag_id, str(date), date, interval or (date, date + DAY))
    for row in (*run.tasks, run):
        world.source.set_state(row, state)
    return run


def run_task(world, operator, **context):
    """Let five minutes pass, and run a scheduled collection."""
    world.now += TICK
    given = task_context(world.now - TICK, world.now, task_id=operator.task_id) | context
    return Collection(operator, given).advance()


def tick(world, operator, times=1):
    """Run scheduled collections, and return the last one's error."""
    for _ in range(times):
        collection = run_task(world, operator)
    return collection.error


def released(world):
    return sorted(run.logical_date.day for run in world.target.runs["a"].values())


def proxy_at(world, date):
    return next(run for run in world.target.runs["a"].values() if run.logical_date == date)


def complete_proxies(world):
    """Do the target's scheduler's work."""
    for run in world.target.runs["a"].values():
        if run.state == "queued" and run.run_after <= world.now:
            for row in (*run.tasks, run):
                world.target.set_state(row, "success")


def run_status(world, operator, since=7 * DAY, next_due=None, **options):
    """Return the exit status and the output of `dagrun-proxy status`."""
    task = CollectorTask("relay", operator.task_id)
    marks = parse_marks(world.variables.get(task.marks_key), task.marks_key)
    found = Collector(task, operator.settings, marks, parse_notes(world.variables.get(task.notes_key)), next_due)
    output = io.StringIO()
    exit_status = status_command([found], world.now - since, output, **{"as_json": False} | options)
    return exit_status, " ".join(output.getvalue().split())


def status(world, operator):
    return run_status(world, operator)[1]
