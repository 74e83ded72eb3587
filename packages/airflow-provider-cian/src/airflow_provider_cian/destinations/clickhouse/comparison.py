"""What a stored day would lose to Cian's new answer. Both are columns by field name."""

from __future__ import annotations

from collections import defaultdict
from decimal import Decimal
from typing import Any

from ...schema import Batch
from ..mass_change import DayLoss, Filled
from .tables import ARRAY_FIELDS


def measure_loss(day: str, stored: Batch, fresh: Batch) -> DayLoss:
    """Ids may repeat, so each id's stored prices are paired with its fresh ones."""
    fresh_prices = _prices_by_id(fresh)
    vanished = []
    unpriced = []
    for record_id, old_prices in _prices_by_id(stored).items():
        new_prices = fresh_prices.get(record_id, [])
        vanished += old_prices[len(new_prices) :]
        unpriced += [old for old, new in zip(old_prices, new_prices, strict=False) if new is None and old is not None]
    loss = DayLoss(
        date=day,
        records=len(stored["id"]),
        lost_records=len(vanished),
        prices=sum(price is not None for price in stored["billing_price"]),
        lost_prices=len(unpriced),
        lost_spend=sum(filter(None, vanished + unpriced), Decimal(0)),
        missing_keys=_keys_with_values(stored) - _keys_with_values(fresh) if fresh["id"] else frozenset(),
    )
    return loss.given(_filled(stored), _filled(fresh))


def _filled(columns: Batch) -> Filled:
    billed = [Decimal(str(price)) for price in columns["billing_price"] if price and price > 0]
    with_building = sum(building is not None for building in columns["newbuilding_id"])
    return Filled(len(billed), with_building, sum(billed, Decimal(0)))


def _prices_by_id(columns: Batch) -> dict[str, list[Any]]:
    """Nulls come last, so that a price is paired with a price where there is one."""
    records = zip(columns["id"], columns["billing_price"], strict=True)
    prices = defaultdict(list)
    for record_id, price in sorted(records, key=lambda record: record[1] is None):
        prices[record_id].append(price)
    return prices


def _keys_with_values(columns: Batch) -> frozenset[str]:
    keys = set()
    for field in ARRAY_FIELDS:
        if field.key and any(value is not None for value in columns[field.name]):
            keys.add(field.key)
    return frozenset(keys)
