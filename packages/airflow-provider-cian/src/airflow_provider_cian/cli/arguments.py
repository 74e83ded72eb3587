"""The command's words and options."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__

WORKBOOK_SUFFIX = ".xlsx"
FORMATS_BY_SUFFIX = {".csv": "csv", ".json": "json", ".jsonl": "json", ".parquet": "parquet"}
_SUFFIXES = (WORKBOOK_SUFFIX, *FORMATS_BY_SUFFIX)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    # With no default, so that the option may stand before the command or after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument(
        "--conn-id", help="Airflow's connection to Cian (default: cian_default, or else the token in CIAN_TOKEN)"
    )
    parser = argparse.ArgumentParser("airflow-cian", description="Calls and chats from Cian.ru.", parents=[shared])
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, purpose: str) -> Any:
        return commands.add_parser(name, help=purpose, description=purpose, parents=[shared])

    add_command("check", "try every cabinet's token")
    _add_export_options(add_command("export", "write a range of days to one file"))

    rename = add_command("rename-cabinet", "give a cabinet another name in the PostgreSQL tables")
    rename.add_argument("old", metavar="OLD")
    rename.add_argument("new", metavar="NEW", help="the cabinet's new Login or id")
    _add_table_options(rename)

    erase = add_command("erase-phone", "remove a caller's number from the PostgreSQL tables, for good")
    erase.add_argument("number", metavar="NUMBER", nargs="+", help="in any spelling")
    _add_table_options(erase)
    return parser.parse_args(argv, argparse.Namespace(conn_id=None))


def _add_export_options(export: argparse.ArgumentParser) -> None:
    export.add_argument("--from", dest="first", metavar="DATE", required=True, help="YYYY-MM-DD or DD.MM.YYYY")
    export.add_argument("--to", dest="last", metavar="DATE", required=True, help="the last day, included")
    export.add_argument("--output", metavar="FILE", type=_output_file, required=True, help=", ".join(_SUFFIXES))
    export.add_argument(
        "--account-id", metavar="ID", action="append", help="a cabinet from Extra; may be repeated (default: all)"
    )
    export.add_argument("--phones", choices=("keep", "mask", "drop"), help="default: mask in a workbook, else keep")
    export.add_argument("--language", choices=("ru", "en"), default="ru", help="of a workbook (default: ru)")


def _add_table_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--table", required=True, help="as given to CianToPostgresOperator")
    command.add_argument("--postgres-conn-id", default="postgres_default", help="default: postgres_default")


def _output_file(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError("it must be a local file")
    path = Path(text.strip()).expanduser()
    if path.suffix.lower() not in _SUFFIXES:
        raise argparse.ArgumentTypeError(f"its name must end in one of {', '.join(_SUFFIXES)}")
    return path
