"""A stricter ``phones`` setting, applied to days that are stored already."""

from __future__ import annotations

import json

from ...collection.phones import PhonePolicy
from . import ledger
from .session import Transaction


def days_to_tighten(db: Transaction, policy: PhonePolicy) -> list[str]:
    if policy.mode == "keep":
        return []
    rows = db.run("SELECT date::text, phones FROM {ledger} WHERE account_id = %(account_id)s AND row_count > 0")
    return [day for day, form in rows if policy.is_stricter_than(form)]


def tighten_day(db: Transaction, policy: PhonePolicy) -> None:
    """Convert one day's phones. That is our doing and not Cian's, so nothing is logged."""
    entry = ledger.lock_day(db)
    if not policy.is_stricter_than(entry.phones):
        return  # Another load was first.
    policy = policy.for_stored(entry.phones)

    phones = db.run("SELECT DISTINCT unnest(ARRAY[{phones}]) FROM {records} WHERE {this_day}")
    conversions = json.dumps({phone: policy.convert(phone) for (phone,) in phones if phone is not None})
    with ledger.our_own_edit(db, entry._replace(phones=policy.form)):
        db.run("UPDATE {records} SET ({phones}) = ({converted_phones}) WHERE {this_day}", conversions=conversions)
