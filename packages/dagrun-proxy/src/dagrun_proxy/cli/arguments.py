"""The command line."""

import argparse
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dagrun_proxy import __version__
from dagrun_proxy._values import parse_time

_AGE = re.compile(r"(\d{1,4}) *([mhdw])")
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_TIME_HELP = "an ISO 8601 date or time, in UTC unless it has an offset, or an age such as 36h or 7d"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    if not args.file.is_file():
        parser.error(f"{args.file} is not a file")
    if args.until and args.until <= args.since:
        parser.error("--until must be later than --since")
    return args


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
    status.add_argument("--strict", action="store_true", help="exit 1 on warnings too, such as a failed upstream run")
    status.set_defaults(until=None)
    sync.add_argument("--since", type=_moment, required=True, help=f"the first completion time: {_TIME_HELP}")
    sync.add_argument("--until", type=_moment, help="the completion time to stop before (default: none)")
    sync.add_argument("--dry-run", action="store_true", help="list the changes, and make none")
    return parser


def _moment(text: str) -> datetime:
    if age := _AGE.fullmatch(text.strip()):
        amount, unit = age.groups()
        return datetime.now(UTC) - int(amount) * _UNITS[unit]
    try:
        return parse_time(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not {_TIME_HELP}") from None
