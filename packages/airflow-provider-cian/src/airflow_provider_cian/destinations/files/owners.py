"""A marker beside the run folders says whose each file is, so that no one else replaces it."""

from __future__ import annotations

import msgspec

from ..._compat import AirflowFailException
from .folder import Folder
from .formats import columns_in

OWNERS_FOLDER = ".cian-owners"


class Owner(msgspec.Struct):
    """A marker's content. Markers of format 1 have only the first two fields."""

    conn_id: str
    account_id: str | None
    dag_ids: list[str] = []
    """The DAGs that have written the file with these columns."""
    columns: list[str] | None = None
    phones: str = "keep"


def claim_file(folder: Folder, name: str, mine: Owner) -> None:
    """Record whose file this is. Refuse if it is another cabinet's, or another DAG's with other columns."""
    marker = _marker_of(name)
    owner = _read_or_create(folder, marker, mine)
    if owner == mine:
        return
    _check_is_mine(folder, name, owner, mine)
    updated = msgspec.structs.replace(mine, dag_ids=sorted({*owner.dag_ids, *mine.dag_ids}))
    if updated != owner:
        with folder.replacing(marker) as out:
            out.write(msgspec.json.encode(updated))


def check_may_remove(folder: Folder, name: str, mine: Owner) -> None:
    """Refuse what ``claim_file`` would, but leave no marker: a store may have reported a file that it does not have."""
    marker = _marker_of(name)
    if content := folder.read(marker):
        _check_is_mine(folder, name, _decode(folder, marker, content), mine)


def _marker_of(name: str) -> str:
    return f"{OWNERS_FOLDER}/{name}.owner"


def _check_is_mine(folder: Folder, name: str, owner: Owner, mine: Owner) -> None:
    marker = _marker_of(name)
    if (owner.conn_id, owner.account_id) != (mine.conn_id, mine.account_id):
        raise AirflowFailException(
            f"{folder.url(name)} belongs to another cabinet, of connection {owner.conn_id!r} and account "
            f"{owner.account_id!r}. Give connection {mine.conn_id!r} a Login or account id of its own, or use another "
            f"base_dir. If it is the same cabinet under a new name, delete {folder.url(marker)}."
        )
    if owner.dag_ids != mine.dag_ids and _has_other_layout(folder, name, owner, mine):
        writers = " and ".join(f"DAG {dag_id!r}" for dag_id in owner.dag_ids) or "a DAG that its marker does not name"
        raise AirflowFailException(
            f"{folder.url(name)} was written with other columns or another phones setting by {writers}. "
            f"Give each DAG a base_dir of its own. If nothing else reads this file, delete {folder.url(marker)}."
        )


def _has_other_layout(folder: Folder, name: str, owner: Owner, mine: Owner) -> bool:
    if owner.columns is not None:
        return (owner.columns, owner.phones) != (mine.columns, mine.phones)
    content = folder.read(name)  # A marker of format 1 does not list the columns.
    if not content:
        return False
    return mine.phones != owner.phones or columns_in(content, name.rpartition(".")[2]) != mine.columns


def _read_or_create(folder: Folder, marker: str, mine: Owner) -> Owner:
    content = folder.read(marker)
    if content == b"":  # Its writer was killed, or met a full disk.
        folder.remove(marker)
    if not content:
        folder.create(marker, msgspec.json.encode(mine))
        content = folder.read(marker)  # Another host may have been first.
    if content is None:
        raise OSError(f"the store accepted {folder.url(marker)}, but does not have it")
    return _decode(folder, marker, content)


def _decode(folder: Folder, marker: str, content: bytes) -> Owner:
    try:
        return msgspec.json.decode(content, type=Owner)
    except msgspec.DecodeError:
        raise OSError(f"{folder.url(marker)} is not a readable marker; if that lasts, delete it") from None
