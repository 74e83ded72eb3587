"""The `dagrun-proxy` command. Airflow is imported late, so that `--help` is instant."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dagrun_proxy import __version__
from dagrun_proxy.values import parse_time

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TIME_HELP = "an ISO 8601 date or time, in UTC unless it has an offset, or an age such as 36h or 7d"


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0, 1 if there is a problem, or 2 if the command itself is wrong."""
    parser = _parser()
    args = parser.parse_args(argv)
    if not args.file.is_file():
        parser.error(f"{args.file} is not a file")
    if args.until and args.until <= args.since:
        parser.error("--until must be later than --since")
    output = sys.stdout
    # Airflow and DAG files log to standard output, which is kept for the result.
    with redirect_stdout(sys.stderr):
        from dagrun_proxy import commands
        from dagrun_proxy.origins.base import OriginContractError

        logging.disable(logging.WARNING)  # the commands print what matters themselves
        try:
            collectors = commands.find_collectors(args.file, args.alias)
            if args.command == "status":
                return commands.status(collectors, args.since, output, as_json=args.json)
            return commands.sync(collectors, args.since, args.until, output, dry_run=args.dry_run)
        except (commands.UsageError, OriginContractError) as error:
            print(f"dagrun-proxy: {error}")
            return 2 if isinstance(error, commands.UsageError) else 1
        except KeyboardInterrupt:
            return 130
        finally:
            logging.disable(logging.NOTSET)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dagrun-proxy", description="Work with the collectors in a DAG file.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    status = commands.add_parser("status", help="show what is released, and why the rest waits")
    sync = commands.add_parser("sync", help="load history, without moving any mark")
    for command in (status, sync):
        command.add_argument("file", type=Path, metavar="FILE", help="a DAG file that defines collectors")
        command.add_argument("--alias", action="extend", nargs="+", default=[], help="only these aliases")
    status.add_argument("--since", type=_moment, default="7d", help=f"{_TIME_HELP} (default: 7d)")
    status.add_argument("--json", action="store_true", help="print JSON instead of a grid")
    status.set_defaults(until=None)
    sync.add_argument("--since", type=_moment, required=True, help=f"the first completion time: {_TIME_HELP}")
    sync.add_argument("--until", type=_moment, help="the completion time to stop before (default: none)")
    sync.add_argument("--dry-run", action="store_true", help="list the changes, and make none")
    return parser


def _moment(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d{1,4}) *([mhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return parse_time(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not {_TIME_HELP}") from None
