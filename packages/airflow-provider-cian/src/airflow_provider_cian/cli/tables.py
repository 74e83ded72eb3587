"""``airflow-cian rename-cabinet`` and ``erase-phone``, which change the PostgreSQL tables."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TextIO

from rich.console import Console

from .._compat import AirflowFailException
from ..accounts import sanitize_id
from ..collection.phones import PhonePolicy, hashing_policy, one_spelling
from ..destinations.postgres import cabinets, erasure
from ..destinations.postgres.database import Database
from ..hooks import CianHook
from .connections import named_connection

# A number in one spelling. Russian ones have 11 digits, and no country's code begins with 0 or 89.
_WHOLE_NUMBER = re.compile(r"7[0-9]{10}|(?!0|7|89)[0-9]{10,15}")


def rename_cabinet(args: argparse.Namespace, output: TextIO) -> int:
    # A load stores a label sanitised, but the id of a connection without one as it is.
    new = args.new if args.new == args.conn_id else sanitize_id(args.new)
    if not new:
        raise AirflowFailException("The cabinet's new name is empty.")
    with _opened(args) as database, database.turn() as db:
        old = args.old if args.old in cabinets.stored_names(db) else sanitize_id(args.old)
        records = cabinets.rename(db, old, new)
    print(f"Cabinet {old!r} is now {new!r}, with {records:,} records.", file=output)
    return 0


def erase_phone(args: argparse.Namespace, output: TextIO) -> int:
    number = " ".join(args.number)
    if not _WHOLE_NUMBER.fullmatch(one_spelling(number)):
        raise AirflowFailException(
            "Give one whole phone number, such as +7 900 000-00-00. A Russian one has ten digits after +7 or 8."
        )
    with _opened(args) as database, database.turn() as db:
        policy = _policy_with_key(args.conn_id) if erasure.has_hashed_phones(db) else PhonePolicy()
        done = erasure.erase_phone(db, number, policy)
    print(f"The number was erased from {done.records:,} record(s), and no load will store it again.", file=output)
    if done.unsearched_days:
        raise AirflowFailException(
            f"Its hash may remain in {done.unsearched_days} day(s) whose phones were hashed with another key. "
            "Run this again with the --conn-id whose Extra has that phone_key, or load those days again."
        )
    return 0


def _policy_with_key(conn_id: str | None) -> PhonePolicy:
    """Without a key the number is still erased wherever it is stored in full."""
    if conn_id is not None:
        named_connection(conn_id, "Check --conn-id.")  # A misspelt name must not pass for a connection without a key.
    try:
        return hashing_policy(named_connection(conn_id or CianHook.default_conn_name, advice=""))
    except AirflowFailException:
        return PhonePolicy()


@contextmanager
def _opened(args: argparse.Namespace) -> Iterator[Database]:
    named_connection(args.postgres_conn_id, "Name the database's connection with --postgres-conn-id.")
    with (
        Console(stderr=True).status("Working on the tables"),
        closing(Database(args.postgres_conn_id, args.table)) as database,
    ):
        database.check_was_loaded()
        database.prepare()
        yield database
