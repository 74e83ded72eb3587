"""The `dagrun-proxy` command. Airflow is imported late, so that `--help` is instant.

It may import anything but `dags`.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TextIO

from dagrun_proxy.cli.arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0, 1 if there is a problem, or 2 if the command itself is wrong."""
    args = parse_arguments(argv)
    output = sys.stdout
    # Airflow and DAG files log to standard output, which is kept for the result.
    with redirect_stdout(sys.stderr):
        try:
            return _run(args, output)
        except KeyboardInterrupt:
            return 130
        finally:
            logging.disable(logging.NOTSET)


def _run(args: argparse.Namespace, output: TextIO) -> int:
    from dagrun_proxy.cli.collectors import UsageError, find_collectors
    from dagrun_proxy.cli.status import status
    from dagrun_proxy.cli.sync import sync
    from dagrun_proxy.origins.base import OriginContractError

    logging.disable(logging.WARNING)  # the commands print what matters themselves
    try:
        collectors = find_collectors(args.file, args.alias)
        if args.command == "status":
            return status(collectors, args.since, output, as_json=args.json, strict=args.strict)
        return sync(collectors, args.since, args.until, output, dry_run=args.dry_run)
    except UsageError as error:
        print(f"dagrun-proxy: {error}")
        return 2
    except OriginContractError as error:
        print(f"dagrun-proxy: {error}")
        return 1
