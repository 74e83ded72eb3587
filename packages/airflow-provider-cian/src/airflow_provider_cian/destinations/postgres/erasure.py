"""Numbers that callers asked to have deleted. The tables keep a digest of each, so that no load brings it back."""

from __future__ import annotations

from typing import NamedTuple

from ...collection.phones import PhonePolicy, digest_of, one_spelling
from . import ledger
from .session import Transaction, sql_file


class Erasure(NamedTuple):
    records: int
    unsearched_days: int
    """Days whose phones were hashed with a key that was not given."""


def erased_digests(db: Transaction) -> frozenset[str]:
    return frozenset(digest for (digest,) in db.run("SELECT phone_digest FROM {erased}"))


def has_hashed_phones(db: Transaction) -> bool:
    return _days_hashed_otherwise(db, PhonePolicy()) > 0


def erase_phone(db: Transaction, number: str, policy: PhonePolicy) -> Erasure:
    """Blank the number wherever it is stored in full, or hashed by ``policy``. Nothing is logged."""
    db.run("INSERT INTO {erased} (phone_digest) VALUES (%(digest)s) ON CONFLICT DO NOTHING", digest=digest_of(number))
    records = 0
    for (account_id, date), spellings in _spellings_by_day(db, number, policy).items():
        day = db.about(account_id=account_id, date=date)
        with ledger.our_own_edit(day, ledger.lock_day(day)):
            records += day.value(sql_file("erase_phone"), spellings=spellings)
    return Erasure(records, _days_hashed_otherwise(db, policy))


def _spellings_by_day(db: Transaction, number: str, policy: PhonePolicy) -> dict[tuple[str, str], list[str]]:
    wanted = one_spelling(number)
    converted = policy.convert(number)
    found: dict[tuple[str, str], list[str]] = {}
    for account_id, date, phone in db.run(sql_file("days_with_phone"), hashed=converted, last_digits=wanted[-10:]):
        if phone == converted or one_spelling(phone) == wanted:
            found.setdefault((account_id, date), []).append(phone)
    return found


def _days_hashed_otherwise(db: Transaction, policy: PhonePolicy) -> int:
    query = "SELECT count(*) FROM {ledger} WHERE row_count > 0 AND starts_with(phones, 'hash') AND phones <> %(form)s"
    return int(db.value(query, form=policy.form))
