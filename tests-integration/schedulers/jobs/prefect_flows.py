"""Run by a real Prefect client: a flow that succeeds at its second try, and a subflow."""

from datetime import date

from prefect import flow
from prefect.runtime import flow_run


@flow
def child(day: date):
    pass


@flow(retries=1)
def parent(day: date):
    if flow_run.run_count == 1:
        raise RuntimeError("the first try fails")
    child(day)


parent(date(2026, 3, 1))
