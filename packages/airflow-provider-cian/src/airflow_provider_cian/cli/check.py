"""``airflow-cian check``."""

from __future__ import annotations

import argparse
from contextlib import closing
from typing import TextIO

from .._compat import AirflowException
from ..collection.cabinets import every_cabinet
from ..collection.days import today_in_moscow
from .connections import cian_connection


def check(args: argparse.Namespace, output: TextIO) -> int:
    """Ask for today's records as each cabinet, and go on after one that fails."""
    status = 0
    for hook in every_cabinet(cian_connection(args.conn_id)):
        try:
            with closing(hook):
                records = hook.get_raw_reports(today_in_moscow())
        except AirflowException as error:
            print(f"FAILED  {error}", file=output, flush=True)
            status = 1
        else:
            print(f"ok      {hook.who}: {len(records)} records today", file=output, flush=True)
    return status
