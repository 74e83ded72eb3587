"""Whole-or-nothing writes, to a local folder or to object storage."""

from __future__ import annotations

import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from ._compat import AirflowFailException, object_storage_path, require_extra
from .state import SharedValue

FILE_MODE = 0o640  # The records hold phone numbers.
LOCK_TIMEOUT_SECONDS = 300.0


class Folder:
    """A local folder, or a prefix in object storage. Names are relative to it."""

    def __init__(self, location: object, parameter: str) -> None:
        self._root = str(location or "").strip().removeprefix("file://")
        if not self._root:
            raise AirflowFailException(f"{parameter} is empty.")
        self._remote: Any = None
        # Listed once for each folder, or a long range would take quadratic time.
        self._drafts_in = cache(lambda folder: list(folder.glob(".*.tmp")))
        if "://" not in self._root:
            if re.match(r"\w{2,}:[/\\]", self._root):
                raise AirflowFailException(
                    f"{parameter} looks like a URL without its '://': {self._root!r}. pathlib.Path does that to a URL."
                )
            self._root = str(Path(self._root).expanduser())
            return
        if self._root.startswith("s3://"):
            require_extra("s3", "s3fs")
        self._remote = object_storage_path(self._root) if isinstance(location, str) else location
        # Resolved now, in the task's own thread, because it reads an Airflow connection.
        self._fs = self._remote.fs

    def url(self, name: str) -> str:
        """The file's full path, in the form in which the folder was given."""
        return f"{self._root.rstrip('/')}/{name}"

    def exists(self, name: str) -> bool:
        return bool(self._fs.exists(self._key(name))) if self._remote else Path(self.url(name)).exists()

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._fs.cat_file(self._key(name)) if self._remote else Path(self.url(name)).read_bytes()
        return None

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._key(name)) if self._remote else Path(self.url(name)).unlink()

    def remove_drafts(self, name: str) -> None:
        """Remove what killed writers of this file left. Hold ``locked`` around it."""
        path = Path(self.url(name))
        for draft in () if self._remote else self._drafts_in(path.parent):
            if draft.name.startswith(f".{path.name}."):
                draft.unlink(missing_ok=True)

    def create(self, name: str, content: bytes) -> None:
        """Write a small file unless it exists. Of two hosts that try at once, one wins."""
        with suppress(FileExistsError):
            if self._remote:
                self._fs.pipe_file(self._key(name), content, mode="create")
            else:
                Path(self.url(name)).parent.mkdir(parents=True, exist_ok=True)
                with open(self.url(name), "xb", opener=_open_private) as out:
                    out.write(content)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Keep this host's other tasks away from a file."""
        path = self._key(name) if self._remote else Path(self.url(name)).resolve()
        with SharedValue("file", path).locked(LOCK_TIMEOUT_SECONDS):
            yield

    @contextmanager
    def replacing(self, name: str) -> Iterator[IO[bytes]]:
        """Open a draft that takes the file's place if the block ends well. Hold ``locked`` around it."""
        if self._remote:
            # Not the store's own open(): closing that after an error would publish half a file.
            with tempfile.NamedTemporaryFile() as out:
                yield out
                out.flush()
                self._fs.put_file(out.name, self._key(name))
            return
        path = Path(self.url(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        self.remove_drafts(name)
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
        try:
            with open(draft, "xb", opener=_open_private) as out:
                yield out
                out.flush()
                os.fsync(out.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _key(self, name: str) -> str:
        key = f"{self._remote.path.rstrip('/')}/{name}"
        self._fs.invalidate_cache(key)  # Other tasks write here too.
        return key


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, FILE_MODE)
