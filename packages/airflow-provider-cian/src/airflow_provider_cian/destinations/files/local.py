"""A ``Folder`` on a disk."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO

from ...api.state import lock_file
from .drafts import create_private, draft_of


class LocalFolder:
    def __init__(self, root: str) -> None:
        self._root = Path(root).expanduser()
        self._drafts_by_folder: dict[Path, list[Path]] = {}

    def url(self, name: str) -> str:
        return str(self._root / name)

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def names_in(self, subfolder: str) -> list[str]:
        return sorted(f"{subfolder}/{path.name}" for path in (self._root / subfolder).glob("*"))

    def read(self, name: str) -> bytes | None:
        try:
            return (self._root / name).read_bytes()
        except FileNotFoundError:
            return None

    def remove(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def create(self, name: str, content: bytes) -> None:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), create_private(path) as out:
            out.write(content)

    def locked(self, name: str) -> AbstractContextManager[None]:
        return lock_file(str((self._root / name).resolve()))

    def replacing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.remove_drafts(name)
        return draft_of(path)

    def remove_drafts(self, name: str) -> None:
        path = self._root / name
        # Each folder is listed once, or a long range would take quadratic time.
        if path.parent not in self._drafts_by_folder:
            self._drafts_by_folder[path.parent] = list(path.parent.glob(".*.tmp"))
        for draft in self._drafts_by_folder[path.parent]:
            if draft.name.startswith(f".{path.name}."):
                draft.unlink(missing_ok=True)
