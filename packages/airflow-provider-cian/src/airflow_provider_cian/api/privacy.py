"""Keeps callers' phone numbers out of places that do not need them."""

import re

# Ten digits or more, with any of the usual separators between them, also URL-encoded.
_PHONE = re.compile(r"\+?\d(?:(?:[\s().\u2010-\u2015\u2212-]|%2[089]){0,4}\d){9,}")
# These have as many digits as a phone number, and a message needs them.
_ADDRESS_OR_TIME = re.compile(r"([12]?\d?\d\.){3}\d{1,3}|\d{4}-\d\d-\d\d \d\d")


def without_phones(text: str) -> str:
    """Blank out whatever looks like a phone number in a message written by a server."""
    return _PHONE.sub(_blank_out, text)


def safe_text(error: Exception) -> str:
    """A library's error, fit for a log. A database quotes the refused row after the first line."""
    return without_phones(str(error).partition("\n")[0])


def _blank_out(found: re.Match[str]) -> str:
    if _ADDRESS_OR_TIME.fullmatch(found[0]):
        return found[0]
    return "[phone]"


def mask_phone(text: str) -> str:
    """Hide all but the last four digits, which is enough to find a call in the cabinet."""
    if len(text) > 5 and text[0] == "+" and text[1:].isdecimal():  # Cian's own spelling, which needs no search.
        return "+" + "•" * (len(text) - 5) + text[-4:]
    hidden = sum(map(str.isdecimal, text)) - 4
    if hidden <= 0:
        return text
    return re.sub(r"\d", "•", text, count=hidden)
