"""The record, defined once, and the table definitions that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

__all__ = ["bigquery_fields", "clickhouse_columns", "field_names", "postgres_columns"]

UNKNOWN_NAME = "Неизвестно"

Batch = dict[str, Sequence[Any]]
"""Some records of one day, as columns by field name."""


class Kind(NamedTuple):
    """A sort of value, and its type in each warehouse."""

    name: str
    bigquery: str
    postgres: str
    clickhouse: str


ID = Kind("id", "STRING", "text", "String")
TEXT = Kind("text", "STRING", "text", "Nullable(String)")
PHONE = TEXT._replace(name="phone")
INTEGER = Kind("integer", "INTEGER", "bigint", "Nullable(Int64)")
MONEY = Kind("money", "FLOAT", "numeric", "Nullable(Float64)")
FLAG = Kind("flag", "BOOLEAN", "boolean", "Nullable(Bool)")
DAY = Kind("day", "DATE", "date", "Date")
MOMENT = Kind("moment", "STRING", "timestamptz", "DateTime('Europe/Moscow')")
SNAPSHOT = Kind("snapshot", "STRING", "timestamp", "DateTime('UTC')")


class Field(NamedTuple):
    """One column: its name, its kind, Cian's key for it (``None`` if it is ours), and its headings."""

    name: str
    kind: Kind
    key: str | None
    en: str
    ru: str


RECORD = (
    Field("id", ID, "id", "ID", "ID"),
    Field("newbuilding_id", INTEGER, "newbuildingId", "Building ID", "ID ЖК"),
    Field("newbuilding_name", TEXT, None, "Building", "Жилой комплекс"),
    Field("date", DAY, None, "Day", "День"),
    Field("datetime", MOMENT, "date", "Time (Moscow)", "Время (МСК)"),
    Field("action_type", TEXT, "actionType", "Type", "Тип"),
    Field("searcher_phone", PHONE, "searcherPhone", "Caller's phone", "Телефон клиента"),
    Field("searcher_ct_phone", PHONE, "searcherCtPhone", "Caller's tracking number", "Подменный номер клиента"),
    Field("builder_user_ct_phone", PHONE, "builderUserCtPhone", "Our tracking number", "Наш подменный номер"),
    Field("builder_user_phone", PHONE, "builderUserPhone", "Our phone", "Наш телефон"),
    Field("builder_sip_uri", PHONE, "builderSipUri", "Our SIP address", "Наш SIP-адрес"),
    Field("call_duration", INTEGER, "callDuration", "Duration, s", "Длительность, с"),
    Field("tariff_price", MONEY, "tariffPrice", "Tariff, ₽", "Тариф, ₽"),
    Field("auction_bet", MONEY, "auctionBet", "Auction bid, ₽", "Ставка аукциона, ₽"),
    Field("cashback_spent", MONEY, "cashbackSpent", "Cashback spent, ₽", "Списано кешбэка, ₽"),
    Field("billing_price", MONEY, "billingPrice", "Billed, ₽", "Стоимость, ₽"),
    Field("has_claim", FLAG, "hasClaim", "Disputed", "Есть жалоба"),
    Field("is_targeted", FLAG, None, "Targeted", "Целевое"),
)
ACCOUNT_ID = Field("account_id", TEXT, None, "Cabinet", "Кабинет")
SNAPSHOT_TS = Field("snapshot_ts", SNAPSHOT, None, "Snapshot (UTC)", "Снимок (UTC)")


def layout(*, add_account_id: bool = False, add_snapshot_ts: bool = False) -> tuple[Field, ...]:
    """The fields, in order, of a file written with these options."""
    fields = list(RECORD)
    if add_account_id:
        fields.insert(1, ACCOUNT_ID)
    if add_snapshot_ts:
        fields.append(SNAPSHOT_TS)
    return tuple(fields)


def field_names(*, add_account_id: bool = False, add_snapshot_ts: bool = False) -> list[str]:
    """The names of the fields, in order, in files written with the same options."""
    return [field.name for field in layout(add_account_id=add_account_id, add_snapshot_ts=add_snapshot_ts)]


def bigquery_fields(*, add_account_id: bool = False, add_snapshot_ts: bool = False) -> list[dict[str, str]]:
    """The ``schema_fields`` for loading JSON or CSV files, written with the same options, into BigQuery."""
    fields = layout(add_account_id=add_account_id, add_snapshot_ts=add_snapshot_ts)
    return [{"name": field.name, "type": field.kind.bigquery, "mode": "NULLABLE"} for field in fields]


def postgres_columns(*, add_account_id: bool = False) -> str:
    """The column list of a PostgreSQL ``CREATE TABLE`` that takes our CSV files with a plain ``COPY``."""
    return ", ".join(f"{field.name} {field.kind.postgres}" for field in layout(add_account_id=add_account_id))


def clickhouse_columns(*, add_account_id: bool = False, add_snapshot_ts: bool = False) -> str:
    """The column list of a ClickHouse ``CREATE TABLE`` for JSON or Parquet files with the same options."""
    fields = layout(add_account_id=add_account_id, add_snapshot_ts=add_snapshot_ts)
    return ", ".join(f"{field.name} {field.kind.clickhouse}" for field in fields)
