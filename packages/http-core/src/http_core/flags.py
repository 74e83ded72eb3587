"""True and false, as people and templates spell them."""

_SPELLINGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_flag(value: object) -> bool | None:
    """Return what the value means, or ``None`` if it is neither true nor false."""
    return _SPELLINGS.get(str(value).strip().lower())
