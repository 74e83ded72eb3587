"""The pieces of SQL that follow from the record's fields."""

from __future__ import annotations

from collections.abc import Sequence

from ... import schema
from ...collection.phones import PHONE_FIELDS
from ...schema import Field

# A row's other columns say which day it is in, or hold the building's name, and are never a change.
COMPARED = [field for field in schema.RECORD if field.name not in ("date", "newbuilding_name")]
_COMPARED_NAMES = [field.name for field in COMPARED]
# Longer than a user's table may be, because a temporary table hides a real one of the same name.
_SCRATCH = "pg_temp.airflow_provider_cian_scratch_table_for_one_day_of_its"

# The numeric hash takes 1500 and 1500.00 alike, but it also ignores the sign.
_HASHES = {
    "text": "hashtextextended({name}, {seed})",
    "bigint": "hashint8extended({name}, {seed})",
    "numeric": "hash_numeric_extended({name}, CASE WHEN {name} < 0 THEN -{seed} ELSE {seed} END)",
    "boolean": "hashint4extended({name}::integer, {seed})",
    "timestamptz": "hashfloat8extended(date_part('epoch', {name}), {seed})",
}


def _row_hash() -> str:
    """A hash of each value, joined by XOR. That is much quicker than hashing the row as text."""
    hashes = [_HASHES[field.kind.postgres].format(name=field.name, seed=seed) for seed, field in enumerate(COMPARED, 1)]
    return " # ".join(f"coalesce({one_hash}, 0)" for one_hash in hashes)


def _each(template: str, names: Sequence[str]) -> str:
    return ", ".join(template.format(name=name) for name in names)


def _comparing(fields: Sequence[Field]) -> dict[str, str]:
    """``content`` is a row as one text, in which 1500 and 1500.00 look alike."""
    values = [f"round({field.name}, 12)" if field.kind == schema.MONEY else field.name for field in fields]
    names = [field.name for field in fields]
    return {
        "content": f"(ROW({', '.join(values)})::text)",
        "changed_fields": _each("CASE WHEN gone.{name} IS DISTINCT FROM came.{name} THEN '{name}' END", names),
    }


PIECES = {
    "staged": f"{_SCRATCH}_rows",
    "names": f"{_SCRATCH}_names",
    "differences": f"{_SCRATCH}_diffs",
    "this_day": "account_id = %(account_id)s AND date = %(date)s::date",
    "columns_with_types": schema.postgres_columns(add_account_id=True),
    "compared_with_types": ", ".join(f"{field.name} {field.kind.postgres}" for field in COMPARED),
    "row_hash": _row_hash(),
    "compared": _each("{name}", _COMPARED_NAMES),
    "fresh_compared": _each("fresh.{name}", _COMPARED_NAMES),
    "either_compared": _each("coalesce(stored.{name}, fresh.{name}) AS {name}", _COMPARED_NAMES),
    "phones": _each("{name}", PHONE_FIELDS),
    "fresh_phones": _each("fresh.{name}", PHONE_FIELDS),
    "converted_phones": _each("%(conversions)s::jsonb ->> {name}", PHONE_FIELDS),
    "phones_unless_erased": _each("CASE WHEN {name} <> ALL (%(spellings)s::text[]) THEN {name} END", PHONE_FIELDS),
    "contacts_gained": "CASE kind WHEN 'vanished' THEN -1 WHEN 'changed' THEN coalesce(moved, 0) ELSE 1 END",
    "building_name": (
        f"CASE WHEN fresh.newbuilding_id IS NOT NULL THEN coalesce(known.name, '{schema.UNKNOWN_NAME}') END"
    ),
    **_comparing(COMPARED),
}
IGNORING_PHONES = _comparing([field for field in COMPARED if field.kind != schema.PHONE])
