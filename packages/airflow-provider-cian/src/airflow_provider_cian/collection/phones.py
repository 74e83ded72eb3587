"""What becomes of phone numbers before they are stored."""

from __future__ import annotations

import hashlib
import hmac
import re
from dataclasses import dataclass, field

from .._compat import BaseHook, Connection, mask_secret
from .._extra import FORM_MASK, problem, read_settings
from ..api.privacy import mask_phone
from ..schema import PHONE, RECORD, Batch

MODES = ("keep", "mask", "hash", "drop")
"""Each is stricter than the one before."""

PHONE_FIELDS = [column.name for column in RECORD if column.kind == PHONE]
# A whole number, or a SIP address.
_IDENTIFIES_SOMEONE = re.compile(r"\A\d{10,}\Z|@")


@dataclass(frozen=True)
class PhonePolicy:
    mode: str = "keep"
    key: bytes = field(default=b"", repr=False)
    erased: frozenset[str] = field(default=frozenset(), repr=False)
    """The ``digest_of`` each number that becomes null in every mode."""

    @property
    def form(self) -> str:
        """The mode, and for hashes a sign of the key. Values can be compared only within one form."""
        if self.mode == "hash":
            return f"hash:{self._digest('form')[:8]}"
        return self.mode

    def is_stricter_than(self, form: str) -> bool:
        mode = form.partition(":")[0]
        return MODES.index(self.mode) > MODES.index(mode)

    def for_stored(self, form: str) -> PhonePolicy:
        """What to apply to phones that are stored in a laxer form. A masked or hashed number can only be dropped."""
        return self if form == "keep" else PhonePolicy("drop")

    def apply(self, batch: Batch) -> Batch:
        if self.mode == "keep" and not self.erased:
            return batch
        converted: Batch = {}
        for name in PHONE_FIELDS:
            converted[name] = [self.convert(phone) for phone in batch[name]]
        return batch | converted

    def convert(self, phone: str | None) -> str | None:
        if self.mode == "drop":
            return None
        if phone and self.erased and digest_of(phone) in self.erased:
            return None
        if self.mode == "keep" or not phone:
            return phone
        if self.mode == "mask":
            return mask_phone(phone)
        if not _IDENTIFIES_SOMEONE.search(one_spelling(phone)):
            return None  # A hash of "anonymous" would make all hidden numbers look like one caller.
        return self._digest(one_spelling(phone.replace("\0", "")))  # PostgreSQL stores it without a NUL.

    def _digest(self, text: str) -> str:
        return hmac.digest(self.key, text.encode(), "sha256").hex()


def checked_mode(phones: str) -> str:
    mode = str(phones).strip().lower()
    if mode not in MODES:
        raise ValueError(f"phones must be one of {', '.join(MODES)}, not {phones!r}.")
    return mode


def choose_policy(mode: str, conn_id: str) -> PhonePolicy:
    if mode != "hash":
        return PhonePolicy(mode)
    return hashing_policy(BaseHook.get_connection(conn_id))


def hashing_policy(conn: Connection) -> PhonePolicy:
    key = read_settings(conn).get("phone_key")
    if not isinstance(key, str) or key.strip() in ("", FORM_MASK):
        raise problem(conn, "phones='hash' needs 'phone_key' in Extra: a long random text that you keep secret.")
    mask_secret(key.strip())
    return PhonePolicy("hash", key.strip().encode())


def digest_of(phone: str) -> str:
    """What stands for a number, in any spelling, on the list of erased ones."""
    return hashlib.sha256(one_spelling(phone).encode()).hexdigest()


def one_spelling(phone: str) -> str:
    """Give ``8 (000) 123-45-67`` and ``+70001234567`` as ``70001234567``. A SIP address stays as it is."""
    if phone.startswith("+") and phone[1:].isdecimal():  # Cian's own spelling, which needs no search.
        return phone[1:]
    if re.search(r"[^\W\d]", phone):
        return phone
    digits = re.sub(r"\D", "", phone)
    national = re.fullmatch(r"8?(\d{10})", digits)
    if national and "+" not in phone:
        return f"7{national[1]}"
    return digits
