"""A marker beside the run folders says whose each file is, so that no one else replaces it."""

from __future__ import annotations

import json

from ..._compat import AirflowFailException
from ...collection.destination import Cabinet
from .folder import Folder

OWNERS_FOLDER = ".cian-owners"


def claim_file(folder: Folder, name: str, cabinet: Cabinet) -> None:
    """Record whose file this is, or refuse if it is another cabinet's."""
    marker = f"{OWNERS_FOLDER}/{name}.owner"
    mine = json.dumps({"conn_id": cabinet.conn_id, "account_id": cabinet.account_id}).encode()
    owner = _read_or_create(folder, marker, mine)
    if owner != mine:
        raise AirflowFailException(
            f"{folder.url(name)} belongs to another cabinet, {owner.decode(errors='replace')}. "
            f"Give connection {cabinet.conn_id!r} a Login or account id of its own, or use another base_dir. "
            f"If it is the same cabinet under a new name, delete {folder.url(marker)}."
        )


def _read_or_create(folder: Folder, marker: str, content: bytes) -> bytes:
    found = folder.read(marker)
    if found:
        return found
    if found is not None:  # It is empty: its writer was killed, or met a full disk.
        folder.remove(marker)
    folder.create(marker, content)
    return folder.read(marker) or b""  # Another host may have been first.
