"""A connection's Extra."""

import json
from typing import Any, Protocol


class HasExtra(Protocol):
    @property
    def extra(self) -> str | None: ...
    @property
    def extra_dejson(self) -> dict[str, Any]: ...


def read_extra(conn: HasExtra) -> dict[str, Any]:
    """Return the Extra as a mapping, or raise a ``ValueError`` that says what is wrong with it."""
    # Airflow reads a broken Extra as an empty one, which would drop its settings without a word.
    text = (conn.extra or "").strip()
    try:
        parsed = json.loads(text or "{}")
    except json.JSONDecodeError as error:
        raise ValueError(f"Extra is not valid JSON: {error}") from None
    if parsed is None or parsed == {}:
        return {}
    if not isinstance(parsed, dict):
        raise ValueError('Extra must be a JSON object, such as {"timeout": 30}')
    # Reading this property is what makes Airflow mask the secrets inside it.
    return conn.extra_dejson
