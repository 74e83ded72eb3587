"""The ``airflow-cian`` command. Airflow is imported late, so that ``--help`` is instant.

It may import any folder but ``operators`` and ``transfers``.
"""

from __future__ import annotations

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from ..api.privacy import safe_text
from .arguments import parse_arguments

PROCESS_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0, or 1 if the work failed. A command that is itself wrong exits with 2."""
    args = parse_arguments(argv)
    output = sys.stdout
    # Airflow logs to standard output, which is kept for the result.
    with redirect_stdout(sys.stderr), _as_airflows_own_command():
        try:
            return _run(args, output)
        except KeyboardInterrupt:
            return 130


@contextmanager
def _as_airflows_own_command() -> Iterator[None]:
    """Keep the log quiet, and let Airflow 3 look for connections in its database, which only a server may do."""
    earlier_context = os.environ.get(PROCESS_CONTEXT, "")
    os.environ[PROCESS_CONTEXT] = "server"
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        os.environ[PROCESS_CONTEXT] = earlier_context


def _run(args: argparse.Namespace, output: TextIO) -> int:
    from .._compat import AirflowException
    from .check import check
    from .export import export
    from .tables import erase_phone, rename_cabinet

    commands = {"check": check, "export": export, "rename-cabinet": rename_cabinet, "erase-phone": erase_phone}
    try:
        return commands[args.command](args, output)
    except AirflowException as error:
        print(f"airflow-cian: {error}")
    except Exception as error:
        print(f"airflow-cian: {type(error).__name__}: {safe_text(error)}")
    return 1
