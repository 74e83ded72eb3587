"""Tells which stored cabinet a connection's cabinet is. It does no I/O."""

from __future__ import annotations

from typing import NamedTuple

from ..collection.destination import Cabinet


class KnownCabinet(NamedTuple):
    account_id: str
    conn_id: str
    token_in: str
    token_hash: str

    @classmethod
    def of(cls, cabinet: Cabinet) -> KnownCabinet:
        token_in = "Password" if cabinet.account_id is None else "Extra"
        return cls(cabinet.name, cabinet.conn_id, token_in, cabinet.token_hash)

    def is_same_as(self, other: KnownCabinet) -> bool:
        """A cabinet is known by its token or, once that is replaced, by where the token is kept."""
        if self.token_hash == other.token_hash:
            return True
        if (self.conn_id, self.token_in) != (other.conn_id, other.token_in):
            return False
        return self.token_in == "Password" or self.account_id == other.account_id
